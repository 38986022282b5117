#ifndef JAGFEED_CORE_TENSOR_WINDOW_COPIER_H_
#define JAGFEED_CORE_TENSOR_WINDOW_COPIER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "jagfeed/core/tensor/subscript.h"
#include "jagfeed/core/tensor/value_sink.h"

namespace jagfeed {

// Writes *windows* of stored tensors to a sink. A window is an AxisRange for
// each axis. Neighbouring axes that are contiguous together are merged, so a
// contiguous window is a single run, which the sink need not even copy.
class WindowCopier {
 public:
  WindowCopier(int rank, int64_t element_bytes, ValueSink& sink)
      : rank_(rank),
        element_bytes_(element_bytes),
        sink_(sink),
        refers_(sink.RefersTo(Memory::kHost)) {}

  // `sizes` is the tensor's shape.
  void Copy(const std::byte* tensor, const int64_t* sizes,
            const AxisRange* window);
  void Copy(const Walk& walk);

  // Call this last.
  void Flush();

 private:
  void Gather(const std::byte* from, Loop loop, int64_t run);

  const int rank_;
  const int64_t element_bytes_;
  ValueSink& sink_;
  const bool refers_;
  // Short runs gather here, in cache, to reach the sink in one call.
  std::array<std::byte, 8192> gathered_;
  int64_t used_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_WINDOW_COPIER_H_
