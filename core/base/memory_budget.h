#ifndef JAGFEED_CORE_BASE_MEMORY_BUDGET_H_
#define JAGFEED_CORE_BASE_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"

namespace jagfeed {

// The memory this process may use: the machine's, or its cgroup's if less.
int64_t UsableMemory();

// Counts bytes against a limit. Linux grants memory that it does not have and
// kills the process later, so large allocations ask here first. Thread-safe.
class MemoryBudget {
 public:
  // `purpose` completes the message "out of memory for ...".
  MemoryBudget(std::string purpose, int64_t limit)
      : purpose_(std::move(purpose)), limit_(limit) {}

  // RESOURCE_EXHAUSTED, and no change, if `bytes` more would pass the limit.
  absl::Status Charge(int64_t bytes);
  void Refund(int64_t bytes) { used_ -= bytes; }

  int64_t used() const { return used_; }
  int64_t limit() const { return limit_; }
  void set_limit(int64_t limit) { limit_ = limit; }

 private:
  const std::string purpose_;
  std::atomic<int64_t> limit_;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_MEMORY_BUDGET_H_
