#ifndef JAGFEED_CORE_CUDA_RUNTIME_LAUNCH_H_
#define JAGFEED_CORE_CUDA_RUNTIME_LAUNCH_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "jagfeed/core/cuda/tables.h"

namespace jagfeed::cuda {

// Runs GatherThread for every thread of `tiles` blocks.
cudaError_t LaunchGather(Tables tables, int64_t tiles, cudaStream_t stream);

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_RUNTIME_LAUNCH_H_
