// Takes the place of runtime/ in a build that has no CUDA Toolkit.

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/cuda/gpu.h"

namespace jagfeed::cuda {

absl::StatusOr<Gpu*> Gpu::Open(Device device) {
  return FailedPrecondition(
      "device ", Quoted(device.ToString()),
      " is not available: jagfeed was built without the CUDA Toolkit");
}

}  // namespace jagfeed::cuda
