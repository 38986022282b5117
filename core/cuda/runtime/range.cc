#include <bit>
#include <mutex>
#include <vector>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/cuda/runtime/memory.h"

namespace jagfeed::cuda {
namespace {

constexpr CUmemAllocationHandleType kByDescriptor =
    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

// Reserved addresses, with segments mapped at the first of them.
class VirtualRange final : public Range {
 public:
  VirtualRange(Context& context, CUmemAccess_flags access) : context_(context) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.requestedHandleTypes = kByDescriptor;
    properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties_.location.id = context.ordinal();
    access_ = {properties_.location, access};
  }

  ~VirtualRange() override {
    if (base_ == 0) return;
    Shrink(0);
    context_.CleanUp([this] {
      JAGFEED_CUDA(driver().cuMemAddressFree(base_, capacity_));
      return absl::OkStatus();
    });
  }

  // Call this first.
  absl::Status Reserve(int64_t capacity) {
    return context_.Run([&] {
      size_t granule = 0;
      JAGFEED_CUDA(driver().cuMemGetAllocationGranularity(
          &granule, &properties_, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
      granule_ = static_cast<int64_t>(granule);
      capacity_ = RoundUp(capacity, granule_);
      JAGFEED_CUDA(
          driver().cuMemAddressReserve(&base_, capacity_, granule, 0, 0));
      return absl::OkStatus();
    });
  }

  std::byte* data() const override { return std::bit_cast<std::byte*>(base_); }

  int64_t size() const override {
    const std::lock_guard lock(mutex_);
    return size_;
  }

  absl::Status Grow(int64_t size) override {
    const std::lock_guard lock(mutex_);
    if (size <= size_) return absl::OkStatus();
    if (size > capacity_)
      return ResourceExhausted("it has ", capacity_, " bytes in all");
    const int64_t added = RoundUp(size, granule_) - size_;
    return context_.Run([&] {
      CUmemGenericAllocationHandle handle = 0;
      JAGFEED_CUDA(driver().cuMemCreate(&handle, added, &properties_, 0));
      return Append(handle, added);
    });
  }

  void Shrink(int64_t size) override {
    const std::lock_guard lock(mutex_);
    context_.CleanUp([&] {
      // What we queued may still be using it.
      JAGFEED_CUDA(cudaStreamSynchronize(context_.stream()));
      for (; !mapped_.empty() && mapped_.back().start >= size;
           mapped_.pop_back()) {
        const auto [handle, start, bytes] = mapped_.back();
        JAGFEED_CUDA(driver().cuMemUnmap(base_ + start, bytes));
        JAGFEED_CUDA(driver().cuMemRelease(handle));
        size_ = start;
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::vector<Segment>> Export(int64_t size) const override {
    const std::lock_guard lock(mutex_);
    std::vector<Segment> segments;
    JAGFEED_RETURN_IF_ERROR(context_.Run([&] {
      for (const auto& [handle, start, bytes] : mapped_) {
        if (start >= size) break;
        int descriptor = -1;
        JAGFEED_CUDA(driver().cuMemExportToShareableHandle(&descriptor, handle,
                                                           kByDescriptor, 0));
        segments.push_back({Descriptor(descriptor), bytes});
      }
      return absl::OkStatus();
    }));
    return segments;
  }

  absl::Status Import(const Segment& segment) {
    const std::lock_guard lock(mutex_);
    return context_.Run([&] {
      CUmemGenericAllocationHandle handle = 0;
      JAGFEED_CUDA(driver().cuMemImportFromShareableHandle(
          &handle, std::bit_cast<void*>(intptr_t{segment.descriptor.get()}),
          kByDescriptor));
      return Append(handle, segment.size);
    });
  }

 private:
  struct Mapped {
    CUmemGenericAllocationHandle handle;
    int64_t start;
    int64_t size;
  };

  // Takes ownership of `handle`. Needs mutex_.
  absl::Status Append(CUmemGenericAllocationHandle handle, int64_t size) {
    const CUdeviceptr end = base_ + size_;
    absl::Status status =
        Check(driver().cuMemMap(end, size, 0, handle, 0), "cuMemMap");
    if (status.ok()) {
      status = Check(driver().cuMemSetAccess(end, size, &access_, 1),
                     "cuMemSetAccess");
      if (!status.ok()) JAGFEED_CUDA(driver().cuMemUnmap(end, size));
    }
    if (!status.ok()) {
      JAGFEED_CUDA(driver().cuMemRelease(handle));
      return status;
    }
    mapped_.push_back({handle, size_, size});
    size_ += size;
    return absl::OkStatus();
  }

  Context& context_;
  CUmemAllocationProp properties_ = {};
  CUmemAccessDesc access_ = {};
  int64_t granule_ = 1;
  CUdeviceptr base_ = 0;
  int64_t capacity_ = 0;

  mutable std::mutex mutex_;  // Guards the members below.
  std::vector<Mapped> mapped_;
  int64_t size_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Range>> ReserveRange(Context& context) {
  auto range = std::make_unique<VirtualRange>(
      context, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  JAGFEED_RETURN_IF_ERROR(range->Reserve(context.memory_bytes()));
  return range;
}

absl::StatusOr<std::shared_ptr<const std::byte>> ImportRange(
    Context& context, std::span<const Segment> segments) {
  int64_t size = 0;
  for (const Segment& segment : segments)
    size = SaturatingAdd(size, segment.size);
  auto range =
      std::make_shared<VirtualRange>(context, CU_MEM_ACCESS_FLAGS_PROT_READ);
  JAGFEED_RETURN_IF_ERROR(range->Reserve(size));
  for (const Segment& segment : segments)
    JAGFEED_RETURN_IF_ERROR(range->Import(segment));
  return std::shared_ptr<const std::byte>(range, range->data());
}

}  // namespace jagfeed::cuda
