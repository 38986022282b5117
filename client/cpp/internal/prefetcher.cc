#include "jagfeed/client/internal/prefetcher.h"

#include <chrono>
#include <utility>

#include "jagfeed/core/base/status.h"

namespace jagfeed::internal {
namespace {

// The queue is full when it has both this many bytes and this many batches.
// More would only push batches out of cache before they are used.
constexpr int64_t kQueueBytes = 4 << 20;
constexpr size_t kQueueBatches = 2;
constexpr int64_t kWakeBytes = kQueueBytes / 4;
constexpr std::chrono::milliseconds kPollInterval{200};

int64_t Footprint(const Batch& batch) {
  constexpr int64_t kOverhead = 512;
  auto bytes = static_cast<int64_t>(AsBytes(batch.row_ids).size());
  for (const BatchField& field : batch.fields) {
    bytes += kOverhead + field.values.buffer.size();
  }
  return bytes;
}

}  // namespace

Prefetcher::Prefetcher(Order order)
    : view_(order.view), thread_(&Prefetcher::Run, this, std::move(order)) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  drained_.notify_all();
  thread_.join();
}

absl::StatusOr<std::optional<StepBatch>> Prefetcher::Take() {
  std::unique_lock lock(mutex_);
  while (!CanTake() &&
         !filled_.wait_for(lock, absl::ToChronoNanoseconds(kInterruptInterval),
                           [this] { return CanTake(); })) {
    lock.unlock();
    JAGFEED_RETURN_IF_ERROR(view_->connection->interrupt()());
    lock.lock();
  }
  if (queue_.empty()) {
    JAGFEED_RETURN_IF_ERROR(outcome_.value_or(absl::OkStatus()));
    return std::nullopt;
  }
  StepBatch next = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= Footprint(next.batch);
  const bool wake = !Full(kQueueBytes / 2);
  lock.unlock();
  if (wake) drained_.notify_one();
  return next;
}

bool Prefetcher::Ready() const {
  const std::lock_guard lock(mutex_);
  return CanTake();
}

void Prefetcher::Run(Order order) {
  BatchStream stream(
      std::move(order),
      /*interrupt=*/
      [this] {
        const std::lock_guard lock(mutex_);
        return stopping_ ? absl::CancelledError() : absl::OkStatus();
      },
      /*before_wait=*/
      [this] {
        if (Ready()) filled_.notify_all();
      });
  const absl::Status outcome = [&] {
    while (true) {
      JAGFEED_ASSIGN_OR_RETURN(std::optional<StepBatch> next, stream.Next());
      if (!next || !Put(*std::move(next), stream)) return absl::OkStatus();
    }
  }();
  {
    const std::lock_guard lock(mutex_);
    outcome_ = outcome;
  }
  filled_.notify_all();
}

bool Prefetcher::Put(StepBatch next, BatchStream& stream) {
  std::unique_lock lock(mutex_);
  queued_bytes_ += Footprint(next.batch);
  queue_.push_back(std::move(next));
  if (queued_bytes_ >= kWakeBytes) {
    lock.unlock();
    filled_.notify_all();
    lock.lock();
  }
  if (!Full(kQueueBytes)) return !stopping_;
  while (!drained_.wait_for(lock, kPollInterval, [this] {
    return stopping_ || !Full(kQueueBytes / 2);
  })) {
    lock.unlock();
    stream.Poll();
    lock.lock();
  }
  return !stopping_;
}

bool Prefetcher::Full(int64_t bytes) const {
  return queued_bytes_ >= bytes && queue_.size() >= kQueueBatches;
}

}  // namespace jagfeed::internal
