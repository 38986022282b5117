// The kinds of memory in gpu.h. The context must outlive them.

#ifndef JAGFEED_CORE_CUDA_RUNTIME_MEMORY_H_
#define JAGFEED_CORE_CUDA_RUNTIME_MEMORY_H_

#include <cstdint>
#include <memory>
#include <span>

#include "jagfeed/core/cuda/gpu.h"
#include "jagfeed/core/cuda/runtime/context.h"

namespace jagfeed::cuda {

// In block.cc.
absl::StatusOr<cudaMemPool_t> NewPool(Context& context);
absl::StatusOr<std::shared_ptr<Block>> NewBlock(Context& context,
                                                cudaMemPool_t pool,
                                                int64_t size);

// In range.cc.
absl::StatusOr<std::unique_ptr<Range>> ReserveRange(Context& context);
absl::StatusOr<std::shared_ptr<const std::byte>> ImportRange(
    Context& context, std::span<const Segment> segments);

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_RUNTIME_MEMORY_H_
