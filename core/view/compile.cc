#include "jagfeed/core/view/compile.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

using Result = absl::StatusOr<Pipeline>;

bool HasRightOperands(const Expression& expression) {
  const Expression::Operator& op = expression.op();
  const size_t count = expression.operands().size();
  if (const Logic* logic = std::get_if<Logic>(&op)) {
    return *logic == Logic::kNot ? count == 1 : count > 0;
  }
  if (std::holds_alternative<Comparison>(op)) return count == 2;
  const bool leaf = std::holds_alternative<Expression::Column>(op) ||
                    std::holds_alternative<Expression::RowId>(op) ||
                    std::holds_alternative<Scalar>(op);
  return count == (leaf ? 0 : 1);
}

Result Plain(const absl::StatusOr<SourcePtr>& source) {
  JAGFEED_RETURN_IF_ERROR(source.status());
  return Pipeline(*source);
}

// Applies one operator to its compiled operands.
struct Applier {
  Result operator()(const Expression::Column& column) const {
    JAGFEED_ASSIGN_OR_RETURN(const int index, FindField(schema, column.name));
    return fields[index];
  }
  Result operator()(Scalar value) const { return Plain(ConstantSource(value)); }
  Result operator()(Expression::RowId /*id*/) const {
    return Plain(RowIdSource());
  }
  Result operator()(Expression::Length /*length*/) const {
    return Plain(LengthSource(operands[0].unconverted()));
  }

  Result operator()(const Subscript& subscript) const {
    return BeforeConversion(Sliced(operands[0].unconverted(), subscript));
  }
  Result operator()(const Expression::Crop& crop) const {
    return BeforeConversion(Cropped(operands[0].unconverted(), crop.sizes,
                                    Mix(Mix(crop.seed, 1), epoch)));
  }
  Result operator()(const Expression::Affix& affix) const {
    const Pipeline& input = operands[0];
    const auto is_exact = [&](Scalar value) {
      const auto narrow = Fit(value, input.conversion().input());
      const auto wide = Fit(value, input.conversion().output());
      return narrow.ok() && wide.ok() &&
             Fit(*narrow, input.conversion().output()) == wide;
    };
    if (input.conversion().lossless() &&
        std::ranges::all_of(affix.prefix, is_exact) &&
        std::ranges::all_of(affix.suffix, is_exact)) {
      return BeforeConversion(
          Extended(input.unconverted(), affix.prefix, affix.suffix));
    }
    return Plain(Extended(input.source(), affix.prefix, affix.suffix));
  }
  Result operator()(const ValueStep& step) const {
    Conversion conversion = operands[0].conversion();
    JAGFEED_RETURN_IF_ERROR(conversion.Add(step));
    return Pipeline(operands[0].unconverted(), std::move(conversion));
  }

  Result operator()(Comparison comparison) const {
    return Plain(ComparisonSource(comparison, operands[0].source(),
                                  operands[1].source()));
  }
  Result operator()(const Expression::Membership& membership) const {
    return Plain(MembershipSource(operands[0].source(), membership.values));
  }
  Result operator()(Logic logic) const {
    std::vector<SourcePtr> inputs(operands.size());
    std::ranges::transform(operands, inputs.begin(), &Pipeline::source);
    return Plain(LogicSource(logic, std::move(inputs)));
  }

  Result BeforeConversion(const absl::StatusOr<SourcePtr>& source) const {
    JAGFEED_RETURN_IF_ERROR(source.status());
    return Pipeline(*source, operands[0].conversion());
  }

  const Schema& schema;
  std::span<const Pipeline> fields;
  int64_t epoch;
  std::vector<Pipeline> operands = {};
};

}  // namespace

Pipeline::Pipeline(SourcePtr unconverted, Conversion conversion)
    : unconverted_(std::move(unconverted)),
      conversion_(std::move(conversion)),
      source_(Converted(unconverted_, conversion_)) {}

Result Compile(const Expression& expression, const Schema& schema,
               std::span<const Pipeline> fields, int64_t epoch) {
  JAGFEED_RETURN_IF_ERROR(expression.CheckSize());
  if (!HasRightOperands(expression)) {
    return InvalidArgument("an operator has the wrong number of operands: ",
                           expression.operands().size());
  }
  Applier applier = {schema, fields, epoch};
  for (const Expression& operand : expression.operands()) {
    JAGFEED_ASSIGN_OR_RETURN(Pipeline compiled,
                             Compile(operand, schema, fields, epoch));
    applier.operands.push_back(std::move(compiled));
  }
  Result result = std::visit(applier, expression.op());
  if (result.ok() && result->source()->tree_size() > kMaxExpressionSize) {
    return InvalidArgument(
        "with the transforms before it, an expression may "
        "have ",
        kMaxExpressionSize, " parts");
  }
  return result;
}

}  // namespace jagfeed
