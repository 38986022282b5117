#include "jagfeed/core/tensor/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

// Released memory beyond this goes back to the system.
constexpr int64_t kMaxIdleBytes = int64_t{512} << 20;

}  // namespace

// Rounds up by at most a quarter, so that batches of similar size share blocks.
// The tables of a large plan would waste too much of the budget that way.
int64_t Buffer::Footprint(int64_t size) {
  constexpr int64_t kLargestStep = int64_t{4} << 20;
  const auto step =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 4);
  return RoundUp(std::max<int64_t>(size, 1),
                 std::clamp(step, Buffer::kAlignment, kLargestStep));
}

absl::StatusOr<Buffer> BufferPool::Allocate(int64_t size) {
  const int64_t block_size = Buffer::Footprint(size);
  JAGFEED_ASSIGN_OR_RETURN(std::byte* const block, Take(block_size));
  return Buffer({block, [this, block_size](
                            std::byte* data) { Return(data, block_size); }},
                size);
}

absl::StatusOr<std::byte*> BufferPool::Take(int64_t size) {
  JAGFEED_RETURN_IF_ERROR(budget_.Charge(size));
  {
    const std::lock_guard lock(mutex_);
    if (auto& shelf = idle_[size]; !shelf.empty()) {
      // The last one released is the likeliest to be in cache.
      std::byte* const block = shelf.back();
      shelf.pop_back();
      idle_bytes_ -= size;
      return block;
    }
  }
  absl::StatusOr<std::byte*> block = NewBlock(size);
  if (!block.ok()) budget_.Refund(size);
  return block;
}

void BufferPool::Return(std::byte* block, int64_t size) {
  budget_.Refund(size);
  const int64_t max_idle = std::min(kMaxIdleBytes, budget_.limit() / 4);
  if (size > max_idle) return DeleteBlock(block);
  const std::lock_guard lock(mutex_);
  // Makes room at the cost of other blocks, or sizes that are no longer asked
  // for would fill the pool for good.
  for (auto it = idle_.rbegin(); idle_bytes_ + size > max_idle;) {
    if (auto& [shelf_size, shelf] = *it; shelf.empty()) {
      ++it;
    } else {
      DeleteBlock(shelf.back());
      shelf.pop_back();
      idle_bytes_ -= shelf_size;
    }
  }
  idle_[size].push_back(block);
  idle_bytes_ += size;
}

}  // namespace jagfeed
