#include "jagfeed/server/reply_stream.h"

#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::server {

ReplyStream::ReplyStream(Opener open, WorkerPool& openers, WorkerPool& workers,
                         Metrics& metrics)
    : workers_(workers), metrics_(metrics), open_(std::move(open)) {
  metrics_.open_streams.Increment();
  QueueMake(openers);
}

void ReplyStream::OnWriteDone(bool ok) {
  connected_ = ok;
  writing_.Clear();
  Join();
}

void ReplyStream::OnDone() {
  metrics_.open_streams.Decrement();
  delete this;
}

void ReplyStream::QueueMake(WorkerPool& pool) {
  pool.Run([this] {
    made_ = Make();
    Join();
  });
}

void ReplyStream::Join() {
  if (--in_progress_ > 0) return;
  if (!connected_) return Finish(grpc::Status::CANCELLED);
  if (!made_.value_or(false)) {
    return Finish(wire::ToGrpc(InDataset(made_.status(), dataset_)));
  }
  in_progress_ = 2;
  writing_.Swap(&next_);
  QueueMake(workers_);
  StartWrite(&writing_);
}

absl::StatusOr<bool> ReplyStream::Make() {
  if (reply_ == nullptr) {
    JAGFEED_ASSIGN_OR_RETURN(reply_, std::exchange(open_, nullptr)(dataset_));
  }
  const int64_t rows_before = reply_->rows();
  JAGFEED_ASSIGN_OR_RETURN(const bool made, reply_->Next(next_));
  metrics_.sent_rows.Increment(
      static_cast<double>(reply_->rows() - rows_before));
  metrics_.sent_bytes.Increment(static_cast<double>(next_.Length()));
  return made;
}

}  // namespace jagfeed::server
