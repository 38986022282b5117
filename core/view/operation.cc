#include "jagfeed/core/view/operation.h"

#include <algorithm>

#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/overloaded.h"

namespace jagfeed {
namespace {

bool DependsOnEpoch(const Expression& expression) {
  // Every operator is listed, so that a new one does not compile until it is
  // placed.
  const bool own =
      std::visit(Overloaded{[](const Expression::Crop&) { return true; },
                            [](const Expression::Column&) { return false; },
                            [](const Scalar&) { return false; },
                            [](Expression::RowId) { return false; },
                            [](Expression::Length) { return false; },
                            [](const Subscript&) { return false; },
                            [](const ValueStep&) { return false; },
                            [](const Expression::Affix&) { return false; },
                            [](Comparison) { return false; },
                            [](const Expression::Membership&) { return false; },
                            [](Logic) { return false; }},
                 expression.op());
  return own || std::ranges::any_of(expression.operands(), DependsOnEpoch);
}

}  // namespace

std::string PositionsDigest(std::span<const int64_t> positions) {
  const Digest digest = DigestOf(AsBytes(positions));
  return {reinterpret_cast<const char*>(&digest), sizeof digest};
}

OperationTraits TraitsOf(const Operation& operation) {
  using Traits = OperationTraits;
  static constexpr Traits kReorders = {.chooses_rows = true,
                                       .by_position = true};
  return std::visit(
      Overloaded{[](const ShuffleOp&) { return kReorders; },
                 [](const SelectOp&) { return kReorders; },
                 [](const RangeOp&) { return kReorders; },
                 [](const FieldsOp&) { return Traits{.changes_fields = true}; },
                 [](const FilterOp& op) {
                   return Traits{
                       .chooses_rows = true,
                       .depends_on_epoch = DependsOnEpoch(op.condition)};
                 },
                 [](const TransformOp& op) {
                   return Traits{.changes_fields = true,
                                 .depends_on_epoch = std::ranges::any_of(
                                     op.fields, [](const auto& field) {
                                       return DependsOnEpoch(field.second);
                                     })};
                 },
                 [](const ChunkOp&) { return Traits{.makes_rows = true}; },
                 [](const WindowsOp&) { return Traits{.makes_rows = true}; }},
      operation);
}

}  // namespace jagfeed
