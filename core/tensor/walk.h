#ifndef JAGFEED_CORE_TENSOR_WALK_H_
#define JAGFEED_CORE_TENSOR_WALK_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace jagfeed {

// `count` items, `stride` bytes apart.
struct Loop {
  int64_t count;
  int64_t stride;
};

// Where some stored values lie. The first loop is the innermost, and its items
// are runs of `run` bytes. With no loops there is a single run.
struct Walk {
  int64_t bytes() const {
    int64_t total = run;
    for (const Loop& loop : loops) total *= loop.count;
    return total;
  }

  const std::byte* from;
  int64_t run;
  std::span<const Loop> loops = {};
};

enum class Memory : uint8_t { kHost, kGpu };

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_WALK_H_
