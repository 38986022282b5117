#include "jagfeed/server/reply_stream.h"

#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::server {

ReplyStream::ReplyStream(Opener open, WorkerPool& workers, Metrics& metrics)
    : open_(std::move(open)), workers_(workers), metrics_(metrics) {
  metrics_.open_streams.Increment();
  workers_.Run([this] { SendNext(); });
}

void ReplyStream::OnWriteDone(bool ok) {
  if (!ok) return Finish(grpc::Status::CANCELLED);
  workers_.Run([this] { SendNext(); });
}

void ReplyStream::OnDone() {
  metrics_.open_streams.Decrement();
  delete this;
}

void ReplyStream::SendNext() {
  message_.Clear();
  const absl::StatusOr<bool> made = MakeNext();
  if (made.value_or(false)) return StartWrite(&message_);
  // Unmapping can be slow, so it is not left to gRPC's thread.
  reply_.reset();
  Finish(wire::ToGrpc(InDataset(made.status(), dataset_)));
}

absl::StatusOr<bool> ReplyStream::MakeNext() {
  if (reply_ == nullptr) {
    JAGFEED_ASSIGN_OR_RETURN(reply_, std::exchange(open_, nullptr)(dataset_));
  }
  const int64_t rows_before = reply_->rows();
  JAGFEED_ASSIGN_OR_RETURN(const bool made, reply_->Next(message_));
  metrics_.sent_rows.Increment(
      static_cast<double>(reply_->rows() - rows_before));
  metrics_.sent_bytes.Increment(static_cast<double>(message_.Length()));
  return made;
}

}  // namespace jagfeed::server
