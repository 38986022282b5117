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
    : view_(order.view),
      stream_(
          std::move(order), [this] { return CheckInterrupt(); },
          /*before_wait=*/
          [this] {
            if (Ready()) filled_.notify_all();
          }),
      thread_(&Prefetcher::Run, this) {}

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
  using Clock = std::chrono::steady_clock;
  const auto waiting_since =
      CanTake() ? std::nullopt : std::optional(Clock::now());
  while (!CanTake()) {
    if (Idle()) {
      reader_ = Reader::kTaker;
      const absl::Status status = ReadOne(lock);
      reader_ = Reader::kNone;
      JAGFEED_RETURN_IF_ERROR(status);
    } else if (!filled_.wait_for(lock,
                                 absl::ToChronoNanoseconds(kInterruptInterval),
                                 [this] { return CanTake() || Idle(); })) {
      lock.unlock();
      JAGFEED_RETURN_IF_ERROR(view_->connection->interrupt()());
      lock.lock();
    }
  }
  if (queue_.empty()) {
    JAGFEED_RETURN_IF_ERROR(outcome_.value_or(absl::OkStatus()));
    return std::nullopt;
  }
  StepBatch next = std::move(queue_.front());
  queue_.pop_front();
  if (waiting_since)
    next.usage.wait_seconds =
        std::chrono::duration<double>(Clock::now() - *waiting_since).count();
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

void Prefetcher::Run() {
  Lock lock(mutex_);
  while (!stopping_ && !outcome_) {
    const bool wanted = drained_.wait_for(lock, kPollInterval, [this] {
      return stopping_ || (Idle() && !Full(kQueueBytes / 2));
    });
    if (!Idle()) continue;
    reader_ = Reader::kThread;
    if (wanted) {
      Fill(lock);
    } else {
      lock.unlock();
      stream_.Poll();
      lock.lock();
    }
    reader_ = Reader::kNone;
    filled_.notify_all();
  }
}

void Prefetcher::Fill(Lock& lock) {
  while (!stopping_ && !outcome_ && !Full(kQueueBytes) && ReadOne(lock).ok()) {
    if (queued_bytes_ < kWakeBytes) continue;
    lock.unlock();
    filled_.notify_all();
    lock.lock();
  }
}

absl::Status Prefetcher::ReadOne(Lock& lock) {
  lock.unlock();
  absl::StatusOr<std::optional<StepBatch>> next = stream_.Next();
  lock.lock();
  // An interruption ends only the wait. The stream can go on from its cursor.
  absl::Status status = next.status();
  if (absl::IsCancelled(status)) return status;
  if (std::optional<StepBatch> batch =
          next.ok() ? *std::move(next) : std::nullopt) {
    queued_bytes_ += Footprint(batch->batch);
    queue_.push_back(*std::move(batch));
  } else {
    outcome_ = status;
  }
  return absl::OkStatus();
}

absl::Status Prefetcher::CheckInterrupt() const {
  Lock lock(mutex_);
  if (stopping_) return absl::CancelledError();
  const bool by_taker = reader_ == Reader::kTaker;
  lock.unlock();
  return by_taker ? view_->connection->interrupt()() : absl::OkStatus();
}

bool Prefetcher::Full(int64_t bytes) const {
  return queued_bytes_ >= bytes && queue_.size() >= kQueueBatches;
}

}  // namespace jagfeed::internal
