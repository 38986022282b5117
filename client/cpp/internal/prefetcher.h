#ifndef JAGFEED_CLIENT_INTERNAL_PREFETCHER_H_
#define JAGFEED_CLIENT_INTERNAL_PREFETCHER_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/status/statusor.h"
#include "jagfeed/client/internal/batch_stream.h"

namespace jagfeed::internal {

// Runs a BatchStream on a thread of its own, a bounded way ahead of the taker.
// When the queue is full the thread stops reading, and flow control stops the
// server. Thread-safe.
//
// Waking a thread costs more than making a small batch, so each side wakes the
// other only once there is a good amount for it to do. On a busy host
// the thread may be long in getting a core, and what it made long out of cache.
// So a taker that finds the queue empty and the stream idle reads it itself.
class Prefetcher {
 public:
  explicit Prefetcher(Order order);
  ~Prefetcher();

  // Empty at the end. An error comes after the batches before it, and stays.
  absl::StatusOr<std::optional<StepBatch>> Take();
  bool Ready() const;

 private:
  enum class Reader : uint8_t { kNone, kThread, kTaker };
  using Lock = std::unique_lock<std::mutex>;

  void Run();
  // These need mutex_, and let go of it meanwhile.
  void Fill(Lock& lock);
  absl::Status ReadOne(Lock& lock);

  absl::Status CheckInterrupt() const;

  // These need mutex_.
  bool Full(int64_t bytes) const;
  bool Idle() const { return reader_ == Reader::kNone; }
  bool CanTake() const { return !queue_.empty() || outcome_.has_value(); }

  const std::shared_ptr<const ViewState> view_;

  mutable std::mutex mutex_;  // Guards this group.
  std::condition_variable filled_;
  std::condition_variable drained_;
  std::deque<StepBatch> queue_;
  int64_t queued_bytes_ = 0;
  std::optional<absl::Status> outcome_;  // Set when the stream has ended.
  bool stopping_ = false;
  Reader reader_ = Reader::kNone;  // Who may use stream_.
  BatchStream stream_;

  std::thread thread_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_PREFETCHER_H_
