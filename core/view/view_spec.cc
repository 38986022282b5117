#include "jagfeed/core/view/view_spec.h"

#include <algorithm>
#include <span>

namespace jagfeed {
namespace {

std::span<const ViewSpec> PartsOf(const ViewSpec& view) {
  const auto* join = std::get_if<JoinSpec>(&view.source);
  return join != nullptr ? std::span(join->parts) : std::span<const ViewSpec>();
}

}  // namespace

bool ViewSpec::HasMix() const {
  const auto* join = std::get_if<JoinSpec>(&source);
  return join != nullptr &&
         (join->mix || std::ranges::any_of(join->parts, &ViewSpec::HasMix));
}

size_t ViewSpec::CountTables() const {
  size_t count = std::holds_alternative<JoinSpec>(source) ? 0 : 1;
  for (const ViewSpec& part : PartsOf(*this)) count += part.CountTables();
  return count;
}

int ViewSpec::Depth() const {
  int deepest = 0;
  for (const ViewSpec& part : PartsOf(*this))
    deepest = std::max(deepest, 1 + part.Depth());
  return static_cast<int>(operations.size()) + deepest;
}

std::optional<int64_t> ViewSpec::ExplicitEnd() const {
  const auto first =
      std::ranges::find_if(operations, [](const Operation& operation) {
        const OperationTraits traits = TraitsOf(operation);
        return traits.chooses_rows || traits.makes_rows;
      });
  const auto* range =
      first == operations.end() ? nullptr : std::get_if<RangeOp>(&*first);
  if (range == nullptr) return std::nullopt;
  const auto& [kind, begin, end, step] = range->rows;
  const bool from_start =
      begin.value_or(0) >= 0 && end.value_or(-1) >= 0 && step >= 0;
  return kind == Index::Kind::kRange && from_start ? end : std::nullopt;
}

ViewSpec ViewSpec::WithAllDraws() const {
  if (!HasMix()) return *this;
  const auto& [parts, mix] = std::get<JoinSpec>(source);
  JoinSpec drawn;
  for (size_t part = 0; part < parts.size(); ++part) {
    if (!mix || part >= mix->weights.size() || mix->weights[part] != 0)
      drawn.parts.push_back(parts[part].WithAllDraws());
  }
  ViewSpec all = {name, std::move(drawn), operations};
  std::erase_if(all.operations, [](const Operation& operation) {
    return TraitsOf(operation).by_position;
  });
  return all;
}

}  // namespace jagfeed
