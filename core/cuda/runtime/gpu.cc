#include "jagfeed/core/cuda/gpu.h"

#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "jagfeed/core/cuda/runtime/launch.h"
#include "jagfeed/core/cuda/runtime/memory.h"
#include "jagfeed/core/tensor/buffer_pool.h"

namespace jagfeed::cuda {
namespace {

class PinnedPool final : public BufferPool {
 public:
  explicit PinnedPool(Context& context)
      : BufferPool("uploads"), context_(context) {}

 private:
  absl::StatusOr<std::byte*> NewBlock(int64_t size) override {
    void* block = nullptr;
    JAGFEED_RETURN_IF_ERROR(context_.Run([&] {
      JAGFEED_CUDA(cudaHostAlloc(&block, size, cudaHostAllocMapped));
      return absl::OkStatus();
    }));
    return static_cast<std::byte*>(block);
  }

  void DeleteBlock(std::byte* block) override {
    context_.CleanUp(
        [block] { return Check(cudaFreeHost(block), "cudaFreeHost"); });
  }

  Context& context_;
};

class CudaGpu final : public Gpu {
 public:
  CudaGpu(std::unique_ptr<Context> context, cudaMemPool_t pool)
      : context_(std::move(context)), pool_(pool) {}

  Device device() const override { return Device::Cuda(context_->ordinal()); }
  const std::string& uuid() const override { return context_->uuid(); }

  absl::StatusOr<Buffer> AllocatePinned(int64_t size) override {
    return pinned_.Allocate(size);
  }

  absl::StatusOr<std::shared_ptr<Block>> Allocate(int64_t size) override {
    return NewBlock(*context_, pool_, size);
  }

  absl::StatusOr<std::unique_ptr<Range>> NewRange() override {
    return ReserveRange(*context_);
  }

  absl::StatusOr<std::shared_ptr<const std::byte>> Import(
      std::span<const Segment> segments) override {
    return ImportRange(*context_, segments);
  }

  absl::Status Upload(Buffer pinned, std::byte* to) override {
    constexpr size_t kMostInFlight = 4;
    return context_->Run([&] {
      JAGFEED_CUDA(cudaMemcpyAsync(to, pinned.data(), pinned.size(),
                                   cudaMemcpyHostToDevice, context_->stream()));
      JAGFEED_ASSIGN_OR_RETURN(Event done,
                               RecordEvent(*context_, context_->stream()));
      std::unique_lock lock(mutex_);
      uploads_.push_back({std::move(done), std::move(pinned)});
      if (uploads_.size() <= kMostInFlight) return absl::OkStatus();
      const InFlight oldest = std::move(uploads_.front());
      uploads_.pop_front();
      lock.unlock();
      JAGFEED_CUDA(cudaEventSynchronize(oldest.done.get()));
      return absl::OkStatus();
    });
  }

  absl::Status Launch(const Tables& tables, int64_t tiles) override {
    return context_->Run([&] {
      JAGFEED_CUDA(LaunchGather(tables, tiles, context_->stream()));
      return absl::OkStatus();
    });
  }

  absl::Status Synchronize() override {
    return context_->Run([this] {
      JAGFEED_CUDA(cudaStreamSynchronize(context_->stream()));
      return absl::OkStatus();
    });
  }

 private:
  struct InFlight {
    Event done;
    Buffer pinned;
  };

  const std::unique_ptr<Context> context_;
  cudaMemPool_t pool_;
  PinnedPool pinned_{*context_};
  std::mutex mutex_;  // Guards uploads_.
  std::deque<InFlight> uploads_;
};

absl::StatusOr<Gpu*> OpenOrdinal(int ordinal) {
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count);
      error != cudaSuccess) {
    // The runtime says this when there is no driver at all, too.
    return error == cudaErrorInsufficientDriver
               ? FailedPrecondition("this machine has no driver for CUDA ",
                                    CUDART_VERSION / 1000)
               : FailedPrecondition(cudaGetErrorString(error));
  }
  if (ordinal == Device::kCurrent) JAGFEED_CUDA(cudaGetDevice(&ordinal));
  if (ordinal < 0 || ordinal >= count) {
    return FailedPrecondition("the GPUs here are numbered 0 to ", count - 1);
  }

  static std::mutex mutex;
  static auto* const opened = new std::map<int, Gpu*>();
  const std::lock_guard lock(mutex);
  Gpu*& gpu = (*opened)[ordinal];
  if (gpu == nullptr) {
    JAGFEED_ASSIGN_OR_RETURN(auto context, Context::Create(ordinal));
    JAGFEED_ASSIGN_OR_RETURN(cudaMemPool_t pool, NewPool(*context));
    gpu = new CudaGpu(std::move(context), pool);
  }
  return gpu;
}

}  // namespace

absl::StatusOr<Gpu*> Gpu::Open(Device device) {
  absl::StatusOr<Gpu*> gpu = OpenOrdinal(device.ordinal);
  JAGFEED_RETURN_IF_ERROR(Within(
      gpu.status(), "device ", Quoted(device.ToString()), " is not available"));
  return gpu;
}

}  // namespace jagfeed::cuda
