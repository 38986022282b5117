#ifndef JAGFEED_CORE_CUDA_COLLATOR_H_
#define JAGFEED_CORE_CUDA_COLLATOR_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/cuda/gpu.h"

namespace jagfeed::cuda {

// Makes a loader's batches on a GPU, with the bytes that Collate gives on the
// host. Thread-safe. It must be held by a shared_ptr.
//
// A batch takes one launch. The first time that a mask or another mark is asked
// for, it takes one more; from then on, each batch's launch makes it too.
class Collator : public std::enable_shared_from_this<Collator> {
 public:
  explicit Collator(Gpu& gpu) : gpu_(gpu) {}

  Gpu& gpu() const { return gpu_; }

  absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                                RowSource& source);

 private:
  class Marks;

  Gpu& gpu_;
  std::atomic<int64_t> most_staged_ = 0;
  // For each field, a bit for each mark that has been asked for.
  std::array<std::atomic<uint8_t>, kMaxFields> wanted_ = {};
};

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_COLLATOR_H_
