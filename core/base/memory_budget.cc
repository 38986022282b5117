#include "jagfeed/core/base/memory_budget.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/str_split.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

// The tightest limit on `group` or above it. A file that is absent, or says
// "max", sets none.
int64_t GroupLimit(const std::string& root, std::filesystem::path group,
                   const char* file) {
  int64_t tightest = kSaturated;
  for (;; group = group.parent_path()) {
    std::ifstream text(absl::StrCat(root, group.string(), "/", file));
    if (int64_t limit = 0; text >> limit) tightest = std::min(tightest, limit);
    if (!group.has_relative_path()) return tightest;
  }
}

}  // namespace

int64_t UsableMemory() {
  int64_t usable = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "id:controllers:path", with no controllers in version 2.
    const std::vector<std::string> parts =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    if (parts[1].empty()) {
      usable = std::min(usable,
                        GroupLimit("/sys/fs/cgroup", parts[2], "memory.max"));
    } else if (parts[1] == "memory") {
      usable = std::min(usable, GroupLimit("/sys/fs/cgroup/memory", parts[2],
                                           "memory.limit_in_bytes"));
    }
  }
  return usable;
}

absl::Status MemoryBudget::Charge(int64_t bytes) {
  if (TryCharge(bytes)) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  while (!TryCharge(bytes)) {
    const auto release = [&](Reclaimer* reclaimer) {
      return reclaimer->ReleaseSome(bytes - (limit_ - used_));
    };
    if (bytes > limit_ || std::ranges::none_of(reclaimers_, release)) {
      return ResourceExhausted("out of memory for ", purpose_, ": ", bytes,
                               " more bytes are needed, and ", used(), " of ",
                               limit(), " are in use", advice_.load());
    }
  }
  return absl::OkStatus();
}

bool MemoryBudget::TryCharge(int64_t bytes) {
  for (int64_t used = used_; bytes <= limit_ - used;) {
    if (used_.compare_exchange_weak(used, used + bytes)) return true;
  }
  return false;
}

void MemoryBudget::AddReclaimer(Reclaimer& reclaimer) {
  const std::lock_guard lock(mutex_);
  reclaimers_.push_back(&reclaimer);
}

void MemoryBudget::RemoveReclaimer(Reclaimer& reclaimer) {
  const std::lock_guard lock(mutex_);
  std::erase(reclaimers_, &reclaimer);
}

}  // namespace jagfeed
