#include "jagfeed/core/tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/buffer_pool.h"

namespace jagfeed {
namespace {

class HostPool final : public BufferPool {
 public:
  static HostPool& Get() {
    static auto* const pool = new HostPool();
    return *pool;
  }

 private:
  HostPool() : BufferPool("batches and views") {}

  absl::StatusOr<std::byte*> NewBlock(int64_t size) override {
    const bool huge = size >= kHugePage;
    void* block = nullptr;
    if (posix_memalign(&block, huge ? kHugePage : Buffer::kAlignment, size) !=
        0) {
      return ResourceExhausted("cannot allocate ", size, " bytes");
    }
    if (huge) madvise(block, size, MADV_HUGEPAGE);
    return static_cast<std::byte*>(block);
  }

  void DeleteBlock(std::byte* block) override { free(block); }
};

}  // namespace

absl::StatusOr<Buffer> Buffer::Allocate(int64_t size) {
  absl::StatusOr<Buffer> buffer = HostPool::Get().Allocate(size);
  if (buffer.ok() || Footprint(size) > Budget().limit()) return buffer;
  return Transient(buffer.status());
}

absl::StatusOr<Buffer> Buffer::Copy(Bytes bytes) {
  JAGFEED_ASSIGN_OR_RETURN(Buffer buffer, Allocate(std::ssize(bytes)));
  std::ranges::copy(bytes, buffer.data());
  return buffer;
}

MemoryBudget& Buffer::Budget() { return HostPool::Get().budget(); }

}  // namespace jagfeed
