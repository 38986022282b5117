#ifndef JAGFEED_CORE_TENSOR_BUFFER_POOL_H_
#define JAGFEED_CORE_TENSOR_BUFFER_POOL_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/tensor/buffer.h"

namespace jagfeed {

// Reuses released buffers of one kind of memory. Thread-safe. Never destroy
// one: threads may release buffers while the process exits.
class BufferPool {
 public:
  // `purpose` is that of its budget.
  explicit BufferPool(std::string purpose)
      : budget_(std::move(purpose), UsableMemory()) {}
  virtual ~BufferPool() = default;

  absl::StatusOr<Buffer> Allocate(int64_t size);

  MemoryBudget& budget() { return budget_; }

 private:
  virtual absl::StatusOr<std::byte*> NewBlock(int64_t size) = 0;
  virtual void DeleteBlock(std::byte* block) = 0;

  absl::StatusOr<std::byte*> Take(int64_t size);
  void Return(std::byte* block, int64_t size);

  MemoryBudget budget_;
  std::mutex mutex_;  // Guards the members below.
  std::map<int64_t, std::vector<std::byte*>> idle_;  // By size.
  int64_t idle_bytes_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_BUFFER_POOL_H_
