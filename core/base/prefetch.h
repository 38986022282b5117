#ifndef JAGFEED_CORE_BASE_PREFETCH_H_
#define JAGFEED_CORE_BASE_PREFETCH_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "jagfeed/core/base/bytes.h"

namespace jagfeed {

// Shuffled rows miss the cache, so their fetches are started some rows ahead,
// and overlap.
inline constexpr size_t kRowsAhead = 8;

// More, if there are `bytes` in `rows` rows, and that makes them short.
inline size_t RowsAhead(int64_t bytes, int64_t rows) {
  constexpr int64_t kBytesAhead = 4096;
  return std::clamp<int64_t>(kBytesAhead / (1 + bytes / (1 + rows)), 4, 48);
}

// The hardware takes over on a long run.
inline void PrefetchStart(Bytes run) {
  constexpr size_t kLine = 64;
  constexpr size_t kMost = 32 * kLine;
  if (run.empty()) return;
  // With no branch for a short run, whose size could not be predicted.
  const size_t last = std::min(run.size(), kMost) - 1;
  __builtin_prefetch(run.data());
  __builtin_prefetch(&run[std::min(kLine, last)]);
  for (size_t at = 2 * kLine; at < last; at += kLine)
    __builtin_prefetch(&run[at]);
  __builtin_prefetch(&run[last]);
  // Without this, GCC finds that the function has no effect, and drops its
  // calls.
  asm volatile("");
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_PREFETCH_H_
