#ifndef JAGFEED_CORE_BASE_MEMORY_BUDGET_H_
#define JAGFEED_CORE_BASE_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace jagfeed {

// The memory this process may use: the machine's, or its cgroup's if less.
int64_t UsableMemory();

// Counts bytes against a limit. Linux grants memory that it does not have and
// kills the process later, so large allocations ask here first. Thread-safe.
class MemoryBudget {
 public:
  // Holds memory that it can do without, as a cache does.
  class Reclaimer {
   public:
    // Lets go of something, or returns false if it could not free `shortfall`
    // bytes in all. It may run on any thread that charges the budget, and must
    // not charge it itself.
    virtual bool ReleaseSome(int64_t shortfall) = 0;

   protected:
    ~Reclaimer() = default;
  };

  // `purpose` completes the message "out of memory for ...".
  MemoryBudget(std::string purpose, int64_t limit)
      : purpose_(std::move(purpose)), limit_(limit) {}

  // Returns RESOURCE_EXHAUSTED if `bytes` more would pass the limit even after
  // the reclaimers have released all that they can.
  absl::Status Charge(int64_t bytes);
  void Refund(int64_t bytes) { used_ -= bytes; }

  int64_t used() const { return used_; }
  int64_t limit() const { return limit_; }
  void set_limit(int64_t limit) { limit_ = limit; }
  // Sets what each refusal's message ends with, such as the flag that raises
  // the limit.
  void set_advice(const char* advice) { advice_ = advice; }

  // A reclaimer must be removed before it is destroyed.
  void AddReclaimer(Reclaimer& reclaimer);
  void RemoveReclaimer(Reclaimer& reclaimer);

 private:
  bool TryCharge(int64_t bytes);

  const std::string purpose_;
  std::atomic<const char*> advice_ = "";
  std::atomic<int64_t> limit_;
  std::atomic<int64_t> used_ = 0;
  std::mutex mutex_;  // Guards reclaimers_, and is held while they run.
  std::vector<Reclaimer*> reclaimers_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_MEMORY_BUDGET_H_
