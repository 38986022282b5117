#include "jagfeed/core/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace jagfeed {

absl::Status ParallelFor(int64_t count,
                         absl::FunctionRef<absl::Status(int64_t)> work) {
  // These passes are bound by memory, which a few threads saturate.
  static const int64_t threads =
      std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  std::vector<absl::Status> statuses(count);
  std::atomic<int64_t> next = 0;
  const auto run = [&] {
    for (int64_t item = 0; (item = next++) < count;) {
      statuses[item] = work(item);
      if (!statuses[item].ok()) next = count;
    }
  };
  // With this policy, it is no error if a thread cannot be started.
  std::vector<std::future<void>> helpers;
  for (int64_t i = 1; i < std::min(threads, count); ++i) {
    helpers.push_back(
        std::async(std::launch::async | std::launch::deferred, run));
  }
  run();
  for (const std::future<void>& helper : helpers) helper.wait();
  const auto failed = std::ranges::find_if_not(statuses, &absl::Status::ok);
  return failed == statuses.end() ? absl::OkStatus() : *failed;
}

}  // namespace jagfeed
