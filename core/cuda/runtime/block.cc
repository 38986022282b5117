#include <algorithm>
#include <mutex>
#include <vector>

#include "jagfeed/core/cuda/runtime/memory.h"

namespace jagfeed::cuda {
namespace {

class PooledBlock final : public Block {
 public:
  PooledBlock(Context& context, void* data)
      : context_(context), data_(static_cast<std::byte*>(data)) {}

  // Freeing it on its user's stream delays no one. Our own stream would have to
  // wait for the training step.
  ~PooledBlock() override {
    context_.CleanUp([this] {
      JAGFEED_ASSIGN_OR_RETURN(cudaStream_t stream, StreamAfterUsers());
      JAGFEED_CUDA(cudaFreeAsync(data_, stream));
      return absl::OkStatus();
    });
  }

  Device device() const override { return Device::Cuda(context_.ordinal()); }
  std::byte* data() const override { return data_; }

  absl::Status MarkFilled() override {
    return context_.Run([this] {
      JAGFEED_ASSIGN_OR_RETURN(filled_,
                               RecordEvent(context_, context_.stream()));
      return absl::OkStatus();
    });
  }

  absl::Status WaitUntilFilled() const override {
    return context_.Run([this] {
      JAGFEED_CUDA(cudaEventSynchronize(filled_.get()));
      return absl::OkStatus();
    });
  }

  absl::Status UseOn(void* handle) override {
    auto* stream = static_cast<cudaStream_t>(handle);
    // Another thread may free it, and the legacy stream is ordered with every
    // thread's own.
    if (stream == nullptr || stream == cudaStreamPerThread)
      stream = cudaStreamLegacy;
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(users_, stream) > 0) return absl::OkStatus();
    return context_.Run([&] {
      JAGFEED_CUDA(
          cudaStreamWaitEvent(stream, filled_.get(), cudaEventWaitDefault));
      users_.push_back(stream);
      return absl::OkStatus();
    });
  }

  absl::Status Download(Bytes part, std::byte* to) const override {
    return context_.Run([&] {
      JAGFEED_ASSIGN_OR_RETURN(cudaStream_t stream, StreamAfterUsers());
      JAGFEED_CUDA(cudaMemcpyAsync(to, part.data(), part.size(),
                                   cudaMemcpyDeviceToHost, stream));
      JAGFEED_CUDA(cudaStreamSynchronize(stream));
      return absl::OkStatus();
    });
  }

 private:
  // A stream whose next work follows all that was queued for this memory.
  absl::StatusOr<cudaStream_t> StreamAfterUsers() const {
    const std::lock_guard lock(mutex_);
    if (users_.empty()) return context_.stream();
    for (cudaStream_t other : std::span(users_).subspan(1)) {
      JAGFEED_ASSIGN_OR_RETURN(const Event done, RecordEvent(context_, other));
      JAGFEED_CUDA(
          cudaStreamWaitEvent(users_[0], done.get(), cudaEventWaitDefault));
    }
    return users_[0];
  }

  Context& context_;
  std::byte* const data_;
  Event filled_;
  mutable std::mutex mutex_;  // Guards users_.
  std::vector<cudaStream_t> users_;
};

}  // namespace

absl::StatusOr<cudaMemPool_t> NewPool(Context& context) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = context.ordinal();
  // Beyond this, what is unused goes back to the driver, for the model.
  uint64_t kept_bytes = uint64_t{1} << 30;
  cudaMemPool_t pool = nullptr;
  JAGFEED_RETURN_IF_ERROR(context.Run([&] {
    JAGFEED_CUDA(cudaMemPoolCreate(&pool, &properties));
    JAGFEED_CUDA(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold,
                                         &kept_bytes));
    return absl::OkStatus();
  }));
  return pool;
}

absl::StatusOr<std::shared_ptr<Block>> NewBlock(Context& context,
                                                cudaMemPool_t pool,
                                                int64_t size) {
  void* data = nullptr;
  JAGFEED_RETURN_IF_ERROR(context.Run([&] {
    JAGFEED_CUDA(cudaMallocFromPoolAsync(&data, std::max<int64_t>(size, 1),
                                         pool, context.stream()));
    return absl::OkStatus();
  }));
  return std::make_shared<PooledBlock>(context, data);
}

}  // namespace jagfeed::cuda
