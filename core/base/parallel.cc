#include "jagfeed/core/base/parallel.h"

#include <algorithm>
#include <future>
#include <thread>
#include <vector>

namespace jagfeed {
namespace {

constexpr int64_t kFewestRows = 1 << 18;
// These passes are bound by memory, which a few threads saturate.
constexpr unsigned kMostThreads = 8;

}  // namespace

Parts::Parts(int64_t rows) : rows_(rows) {
  static const int64_t threads =
      std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads);
  count_ =
      static_cast<int>(std::clamp<int64_t>(rows / kFewestRows, 1, threads));
}

absl::Status Parts::Run(
    absl::FunctionRef<absl::Status(int, int64_t, int64_t)> work) const {
  const auto run = [&](int part) {
    return work(part, rows_ * part / count_, rows_ * (part + 1) / count_);
  };
  std::vector<std::future<absl::Status>> others;
  // With this policy, a part runs here later if no thread can be started.
  for (int part = 1; part < count_; ++part) {
    others.push_back(
        std::async(std::launch::async | std::launch::deferred, run, part));
  }
  absl::Status status = run(0);
  for (auto& other : others) status.Update(other.get());
  return status;
}

}  // namespace jagfeed
