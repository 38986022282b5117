#include "jagfeed/core/tensor/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = int64_t{2} << 20;
// Released memory beyond this goes back to the system.
constexpr int64_t kMaxIdleBytes = int64_t{512} << 20;

// Rounds up by at most a quarter, so that batches of similar size share blocks.
int64_t BlockSize(int64_t size) {
  const auto step =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 4);
  return RoundUp(std::max<int64_t>(size, 1), std::max(step, kAlignment));
}

std::byte* NewBlock(int64_t size) {
  const bool huge = size >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kAlignment, size) != 0) {
    return nullptr;
  }
  if (huge) madvise(block, size, MADV_HUGEPAGE);
  return static_cast<std::byte*>(block);
}

class Pool {
 public:
  struct Block {
    std::byte* data;
    int64_t size;
  };

  // Never destroyed: threads may release buffers while the process exits.
  static Pool& Get() {
    static Pool* const pool = new Pool();
    return *pool;
  }

  MemoryBudget& budget() { return budget_; }

  absl::StatusOr<Block> Take(int64_t size) {
    JAGFEED_RETURN_IF_ERROR(budget_.Charge(size));
    {
      const std::lock_guard lock(mutex_);
      if (auto& shelf = idle_[size]; !shelf.empty()) {
        // The last one released is the likeliest to be in cache.
        const Block block = {shelf.back(), size};
        shelf.pop_back();
        idle_bytes_ -= size;
        return block;
      }
    }
    if (std::byte* data = NewBlock(size)) return Block{data, size};
    budget_.Refund(size);
    return ResourceExhausted("cannot allocate ", size, " bytes");
  }

  void Return(Block block) {
    budget_.Refund(block.size);
    const int64_t max_idle = std::min(kMaxIdleBytes, budget_.limit() / 4);
    if (block.size > max_idle) return free(block.data);
    const std::lock_guard lock(mutex_);
    // Makes room at the cost of other blocks, or sizes that are no longer
    // asked for would fill the pool for good.
    for (auto it = idle_.rbegin(); idle_bytes_ + block.size > max_idle;) {
      if (auto& [size, shelf] = *it; shelf.empty()) {
        ++it;
      } else {
        free(shelf.back());
        shelf.pop_back();
        idle_bytes_ -= size;
      }
    }
    idle_[block.size].push_back(block.data);
    idle_bytes_ += block.size;
  }

 private:
  MemoryBudget budget_{"batches and views", UsableMemory()};
  std::mutex mutex_;  // Guards the members below.
  std::map<int64_t, std::vector<std::byte*>> idle_;  // By size.
  int64_t idle_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Buffer> Buffer::Allocate(int64_t size) {
  JAGFEED_ASSIGN_OR_RETURN(const Pool::Block block,
                           Pool::Get().Take(BlockSize(size)));
  return Buffer(
      {block.data, [block](std::byte*) { Pool::Get().Return(block); }}, size);
}

absl::StatusOr<Buffer> Buffer::Copy(Bytes bytes) {
  JAGFEED_ASSIGN_OR_RETURN(Buffer buffer, Allocate(std::ssize(bytes)));
  std::ranges::copy(bytes, buffer.data());
  return buffer;
}

void Buffer::LimitMemory(int64_t bytes) {
  Pool::Get().budget().set_limit(bytes);
}

}  // namespace jagfeed
