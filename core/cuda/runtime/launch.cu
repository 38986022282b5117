#include <cuda_runtime.h>

#include "jagfeed/core/cuda/kernel.h"
#include "jagfeed/core/cuda/runtime/launch.h"

namespace jagfeed::cuda {

// With three blocks on each multiprocessor, it has up to 48 KiB of loads in
// flight.
__global__ void __launch_bounds__(kThreads, 3)
    GatherKernel(const __grid_constant__ Tables tables) {
  GatherThread(tables, blockIdx.x, threadIdx.x);
}

cudaError_t LaunchGather(Tables tables, int64_t tiles, cudaStream_t stream) {
  void* arguments[] = {&tables};
  return cudaLaunchKernel(GatherKernel, dim3(tiles), dim3(kThreads), arguments,
                          /*sharedMem=*/0, stream);
}

}  // namespace jagfeed::cuda
