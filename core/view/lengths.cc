#include "jagfeed/core/view/lengths.h"

#include <algorithm>
#include <numeric>

#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::StatusOr<Lengths> Lengths::Create(const ResolvedView& view,
                                        std::span<const std::string> names) {
  const Schema& schema = view.schema();
  Lengths lengths;
  for (const std::string& name : names) {
    JAGFEED_ASSIGN_OR_RETURN(lengths.fields_.emplace_back(),
                             FindArgumentField(schema, name));
  }
  const bool any_varies = std::ranges::any_of(schema, &Field::length_varies);
  for (int field = 0; names.empty() && field < std::ssize(schema); ++field) {
    if (schema[field].length_varies() || !any_varies) {
      lengths.fields_.push_back(field);
    }
  }
  for (const int field : lengths.fields_) {
    lengths.names_.push_back(schema[field].name);
    lengths.sources_.push_back(view.pipeline(field).unconverted());
  }
  return lengths;
}

std::vector<int64_t> Lengths::Of(RowIds rows) const {
  std::vector<int64_t> lengths = sources_[0]->Lengths(rows);
  for (size_t i = 1; i < sources_.size(); ++i) {
    std::ranges::transform(lengths, sources_[i]->Lengths(rows), lengths.begin(),
                           std::ranges::max);
  }
  return lengths;
}

int64_t Lengths::Sum(RowIds rows) const {
  const std::vector<int64_t> lengths = Of(rows);
  return std::reduce(lengths.begin(), lengths.end());
}

absl::Status Lengths::CheckEqual(RowIds rows, absl::string_view advice) const {
  if (sources_.size() == 1) return absl::OkStatus();
  const std::vector<int64_t> first = sources_[0]->Lengths(rows);
  for (size_t i = 1; i < sources_.size(); ++i) {
    const std::vector<int64_t> other = sources_[i]->Lengths(rows);
    const auto [ours, theirs] = std::ranges::mismatch(first, other);
    if (ours == first.end()) continue;
    return InvalidArgument("row ", rows[ours - first.begin()], ": field ",
                           Quoted(names_[0]), " has length ", *ours, " and ",
                           Quoted(names_[i]), " has ", *theirs, "; ", advice);
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
