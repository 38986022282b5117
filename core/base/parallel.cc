#include "jagfeed/core/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/worker_pool.h"

namespace jagfeed {
namespace {

// A helper may start only after all the items are done, and their caller gone.
struct Job {
  Job(int64_t count, absl::FunctionRef<absl::Status(int64_t)> work)
      : work(work), statuses(count), unfinished(count) {}

  void Run() {
    const CallerScope scope(caller.lock());
    for (int64_t item = 0; (item = next++) < std::ssize(statuses);
         unfinished.count_down()) {
      if (item > last_needed) continue;
      statuses[item] = work(item);
      if (!statuses[item].ok()) last_needed = item;
    }
  }

  const absl::FunctionRef<absl::Status(int64_t)> work;
  const std::weak_ptr<Caller> caller = Caller::Current();
  std::vector<absl::Status> statuses;
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> last_needed = std::ssize(statuses);
  std::latch unfinished;
};

}  // namespace

absl::Status ParallelFor(int64_t count,
                         absl::FunctionRef<absl::Status(int64_t)> work) {
  // These passes are bound by memory, which a few threads saturate.
  static const int64_t threads =
      std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  static auto* const helpers = new WorkerPool(threads - 1);
  const auto job = std::make_shared<Job>(count, work);
  for (int64_t i = 1; i < std::min(threads, count); ++i)
    helpers->Run([job] { job->Run(); });
  job->Run();
  job->unfinished.wait();
  // Moved out, so that a late helper frees nothing that the caller shares.
  const auto failed =
      std::ranges::find_if_not(job->statuses, &absl::Status::ok);
  return failed == job->statuses.end() ? absl::OkStatus() : std::move(*failed);
}

}  // namespace jagfeed
