// All that jagfeed asks of CUDA. Only the files in runtime/, which implement
// this, need the CUDA Toolkit.

#ifndef JAGFEED_CORE_CUDA_GPU_H_
#define JAGFEED_CORE_CUDA_GPU_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/descriptor.h"
#include "jagfeed/core/cuda/tables.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/core/tensor/device.h"

namespace jagfeed::cuda {

// Memory that another process can map.
struct Segment {
  Descriptor descriptor;
  int64_t size;
};

// Memory that grows without moving, a segment at a time. Thread-safe.
class Range {
 public:
  virtual ~Range() = default;

  virtual std::byte* data() const = 0;
  virtual int64_t size() const = 0;

  // Makes room for at least `size` bytes.
  virtual absl::Status Grow(int64_t size) = 0;
  // Frees the segments that start at `size` or later.
  virtual void Shrink(int64_t size) = 0;

  // The segments that hold the first `size` bytes.
  virtual absl::StatusOr<std::vector<Segment>> Export(int64_t size) const = 0;
};

// Memory for a batch. It is allocated and freed in stream order, from a pool.
class Block : public GpuMemory {
 public:
  // 256-byte aligned.
  virtual std::byte* data() const = 0;

  // Says that the work queued so far fills it. Call this before sharing it.
  virtual absl::Status MarkFilled() = 0;
  virtual absl::Status WaitUntilFilled() const = 0;
};

// A GPU, and the one stream on which this process queues jagfeed's work for it.
// No call changes the thread's current device. Out of memory is
// RESOURCE_EXHAUSTED. Thread-safe.
class Gpu {
 public:
  // FAILED_PRECONDITION, with the reason, if there is no such GPU. The result
  // is never destroyed.
  static absl::StatusOr<Gpu*> Open(Device device);

  virtual ~Gpu() = default;

  virtual Device device() const = 0;
  // The same in every process, however they number their GPUs.
  virtual const std::string& uuid() const = 0;

  // Host memory, which the GPU can reach at the same address.
  virtual absl::StatusOr<Buffer> AllocatePinned(int64_t size) = 0;
  virtual absl::StatusOr<std::shared_ptr<Block>> Allocate(int64_t size) = 0;

  virtual absl::StatusOr<std::unique_ptr<Range>> NewRange() = 0;
  // Maps another process's segments end to end, read-only. They last as long as
  // the result does, even if that process dies.
  virtual absl::StatusOr<std::shared_ptr<const std::byte>> Import(
      std::span<const Segment> segments) = 0;

  // Queues a copy, and holds on to `pinned` until it is done. Waits if several
  // are in flight.
  virtual absl::Status Upload(Buffer pinned, std::byte* to) = 0;
  // Queues the kernel.
  virtual absl::Status Launch(const Tables& tables, int64_t tiles) = 0;
  // Waits for all that is queued.
  virtual absl::Status Synchronize() = 0;
};

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_GPU_H_
