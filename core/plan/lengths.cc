#include "jagfeed/core/plan/lengths.h"

#include <algorithm>
#include <numeric>

namespace jagfeed {

Lengths::Lengths(const ResolvedView& view) : view_(view) {
  for (int field = 0; field < std::ssize(view.schema()); ++field) {
    const Shape& shape = view.schema()[field].shape;
    const int64_t length = shape.rank() == 0 ? 1 : shape[0];
    if (length == kVaries) fields_.push_back(field);
    fixed_ = std::max(fixed_, length);
  }
}

int64_t Lengths::Sum(std::span<const int64_t> row_ids) const {
  if (fields_.empty()) return fixed_ * std::ssize(row_ids);
  std::vector<int64_t> lengths(row_ids.size());
  for (const int field : fields_) {
    std::ranges::transform(lengths, view_.source(field).Lengths(row_ids),
                           lengths.begin(), std::ranges::max);
  }
  return std::reduce(lengths.begin(), lengths.end());
}

}  // namespace jagfeed
