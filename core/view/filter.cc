#include "jagfeed/core/view/filter.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "jagfeed/core/base/parallel.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {

// Two passes, so that the table has just the size it needs and threads can fill
// their own parts of it.
absl::StatusOr<Buffer> RowsWhere(const ResolvedView& view,
                                 const FieldSource& condition) {
  JAGFEED_RETURN_IF_ERROR(CheckCondition(condition));
  JAGFEED_ASSIGN_OR_RETURN(const Buffer flags, Buffer::Allocate(view.rows()));
  const std::span<const uint8_t> kept = flags.span<uint8_t>();
  const Parts parts(view.rows());

  std::vector<int64_t> starts(parts.count() + 1);
  JAGFEED_RETURN_IF_ERROR(parts.Run([&](int part, int64_t first, int64_t end) {
    CopyingSink sink(flags.span().subspan(first));
    JAGFEED_RETURN_IF_ERROR(view.ForEachBlock(first, end, [&](RowIds rows) {
      if (condition.needs_check())
        JAGFEED_RETURN_IF_ERROR(condition.Check(rows));
      return condition.Read(rows, sink);
    }));
    starts[part + 1] =
        std::accumulate(kept.data() + first, kept.data() + end, int64_t{0});
    return absl::OkStatus();
  }));
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  JAGFEED_ASSIGN_OR_RETURN(Buffer table,
                           Buffer::Allocate(starts.back() * sizeof(int64_t)));
  JAGFEED_RETURN_IF_ERROR(parts.Run([&](int part, int64_t first, int64_t end) {
    const std::span<int64_t> out = table.span<int64_t>().subspan(
        starts[part], starts[part + 1] - starts[part]);
    // Writes every position, and steps on only past those that are kept: a
    // branch here would be mispredicted.
    for (size_t count = 0; first < end && count < out.size(); ++first) {
      out[count] = first;
      count += kept[first];
    }
    view.FindRows(out);
    return absl::OkStatus();
  }));
  return table;
}

}  // namespace jagfeed
