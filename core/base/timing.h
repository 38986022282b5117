#ifndef JAGFEED_CORE_BASE_TIMING_H_
#define JAGFEED_CORE_BASE_TIMING_H_

#include <atomic>
#include <chrono>
#include <cstdint>

namespace jagfeed {

// Adds up how often some work is done, and how long it takes. Thread-safe.
class Timing {
 public:
  auto Measure(auto work) {
    const auto start = std::chrono::steady_clock::now();
    auto result = work();
    nanoseconds_ +=
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - start)
            .count();
    ++count_;
    return result;
  }

  int64_t count() const { return count_; }
  double seconds() const { return static_cast<double>(nanoseconds_) / 1e9; }

 private:
  std::atomic<int64_t> count_ = 0;
  std::atomic<int64_t> nanoseconds_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_TIMING_H_
