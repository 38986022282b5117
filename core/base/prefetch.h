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
  const size_t size = std::min(run.size(), kMost);
  for (size_t at = 0; at < size; at += kLine) __builtin_prefetch(&run[at]);
  if (size > 0) __builtin_prefetch(&run[size - 1]);
  // Without this, GCC finds that the function has no effect, and drops its
  // calls.
  asm volatile("");
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_PREFETCH_H_
