#include "jagfeed/core/store/stored_field.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace jagfeed {

int64_t StoredField::PageIn(std::span<const int64_t> rows) const {
  // Linux cuts a larger request short, at the device's own read-ahead.
  constexpr int64_t kRequestBytes = 128 << 10;
  // That read-ahead serves a longer run of long rows, of which only a part may
  // be wanted.
  constexpr int64_t kLongestRun = 4 << 20;
  static const int64_t kPage = sysconf(_SC_PAGESIZE);
  if (rows.empty()) return 0;
  auto* const values = const_cast<std::byte*>(values_.get());

  // Around short rows, one stray fault would read so much as to evict what was
  // asked for, and so cause more faults.
  const int64_t reach = std::ranges::max(rows) + 1;
  const bool short_rows = ValueBytes(reach) / reach < kRequestBytes / 2;
  if (short_rows) madvise(values, ValueBytes(reach), MADV_RANDOM);

  int64_t bytes = 0;
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    for (++end; end < rows.size() && rows[end] == rows[end - 1] + 1;) ++end;
    const int64_t start = ValueBytes(rows[first]) / kPage * kPage;
    const int64_t stop = ValueBytes(rows[end - 1] + 1);
    bytes += std::max(stop - start, kPage);
    if (stop - start > kLongestRun && !short_rows) continue;
    for (int64_t at = start; at < stop; at += kRequestBytes)
      madvise(values + at, std::min(kRequestBytes, stop - at), MADV_WILLNEED);
  }
  return bytes;
}

}  // namespace jagfeed
