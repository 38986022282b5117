#include "jagfeed/core/tensor/window_copier.h"

#include <algorithm>
#include <cstring>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/vectorized.h"

namespace jagfeed {
namespace {

constexpr int64_t kLongRun = 256;

// With the size known, a copy is one move and not a call.
template <int64_t kRun>
JAGFEED_VECTORIZED void GatherRuns(const std::byte* __restrict from,
                                   int64_t stride, int64_t count,
                                   std::byte* __restrict out) {
  const auto copy = [&](int64_t step) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(out + i * kRun, from + i * step, kRun);
    }
  };
  // NOLINTNEXTLINE(bugprone-branch-clone): a constant step vectorises.
  stride == -kRun ? copy(-kRun) : copy(stride);
}

}  // namespace

void WindowCopier::Copy(const std::byte* tensor, const int64_t* sizes,
                        const AxisRange* window) {
  std::array<Loop, kMaxRowRank> loops;
  int depth = 0;
  int64_t run = element_bytes_;
  int64_t stride = element_bytes_;
  for (int axis = rank_ - 1; axis >= 0; stride *= sizes[axis--]) {
    const auto [start, step, count] = window[axis];
    if (count == 0) return;
    tensor += start * stride;
    if (count == 1) continue;
    if (depth == 0 && step * stride == run) {
      run *= count;
    } else if (depth > 0 && step * stride == loops[depth - 1].count *
                                                 loops[depth - 1].stride) {
      loops[depth - 1].count *= count;
    } else {
      loops[depth++] = {count, step * stride};
    }
  }
  const Walk walk = {tensor, run, std::span(loops).first(depth)};
  refers_ ? sink_.Refer(walk) : Copy(walk);
}

void WindowCopier::Copy(const Walk& walk) {
  const auto [from, run, loops] = walk;
  if (loops.empty()) return Gather(from, {1, run}, run);
  if (loops.size() == 1) return Gather(from, loops[0], run);
  for (int64_t i = 0; i < loops.back().count; ++i) {
    Copy({from + i * loops.back().stride, run, loops.first(loops.size() - 1)});
  }
}

void WindowCopier::Gather(const std::byte* from, Loop loop, int64_t run) {
  if (run >= kLongRun) {
    Flush();
    for (int64_t i = 0; i < loop.count; ++i) {
      sink_.WriteStored(Bytes(from + i * loop.stride, run));
    }
    return;
  }
  for (int64_t done = 0; done < loop.count;) {
    int64_t count = loop.count - done;
    if (count * run > std::ssize(gathered_) - used_) {
      Flush();
      count = std::min(count, std::ssize(gathered_) / run);
    }
    const std::byte* in = from + done * loop.stride;
    std::byte* out = gathered_.data() + used_;
    switch (run) {
      case 1: GatherRuns<1>(in, loop.stride, count, out); break;
      case 2: GatherRuns<2>(in, loop.stride, count, out); break;
      case 4: GatherRuns<4>(in, loop.stride, count, out); break;
      case 8: GatherRuns<8>(in, loop.stride, count, out); break;
      default:
        for (int64_t i = 0; i < count; ++i) {
          std::memcpy(out + i * run, in + i * loop.stride, run);
        }
    }
    used_ += count * run;
    done += count;
  }
}

void WindowCopier::Flush() {
  if (used_ > 0) sink_.Write(Bytes(gathered_).first(used_));
  used_ = 0;
}

}  // namespace jagfeed
