#include "jagfeed/server/reply_stream.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {
namespace {

template <typename Reactor>
class ReplyStream : public Reactor {
 public:
  ReplyStream(Opener open, StreamWorkers& shared)
      : shared_(shared), open_(std::move(open)) {
    shared_.metrics.open_streams.Increment();
  }

  void Open(const grpc::ByteBuffer& request) {
    shared_.openers.Run([this, request] {
      auto opened = std::exchange(open_, nullptr)(request, dataset_);
      if (!opened.ok())
        return End(wire::ToGrpc(InDataset(opened.status(), dataset_)));
      reply_ = *std::move(opened);
      Make();
    });
  }

  void OnWriteDone(bool ok) final {
    connected_ = ok;
    writing_.Clear();
    Join();
  }

  void OnDone() final {
    shared_.metrics.open_streams.Decrement();
    delete this;
  }

 protected:
  // Sends the message that is ready.
  virtual void Send() {
    in_progress_ = 2;
    writing_.Swap(&next_);
    shared_.workers.Run([this] { Make(); });
    this->StartWrite(&writing_);
  }

  virtual void End(const grpc::Status& status) { this->Finish(status); }

 private:
  void Make() {
    const int64_t rows_before = reply_->rows();
    made_ = shared_.metrics.collate_timing.Measure(
        [this] { return reply_->Next(next_); });
    shared_.metrics.Count(reply_->TakeUsage());
    shared_.metrics.sent_rows.Increment(
        static_cast<double>(reply_->rows() - rows_before));
    shared_.metrics.sent_bytes.Increment(static_cast<double>(next_.Length()));
    Join();
  }

  // Called at the end of each write and each make.
  void Join() {
    if (--in_progress_ > 0) return;
    if (!connected_) return End(grpc::Status::CANCELLED);
    if (made_.value_or(false)) return Send();
    End(wire::ToGrpc(InDataset(made_.status(), dataset_)));
  }

  StreamWorkers& shared_;

  // Of the write and the make. Counting down hands over the members below.
  std::atomic<int> in_progress_ = 1;

  // The make's.
  Opener open_;
  std::string dataset_;
  std::unique_ptr<Reply> reply_;
  absl::StatusOr<bool> made_;
  grpc::ByteBuffer next_;

  // The write's.
  grpc::ByteBuffer writing_;
  bool connected_ = true;
};

class CreditedStream final
    : public ReplyStream<
          grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>> {
 public:
  CreditedStream(Opener open, StreamWorkers& shared)
      : ReplyStream(std::move(open), shared) {
    StartRead(&request_);
  }

  void OnReadDone(bool ok) override {
    v1::StreamRowsRequest parsed;
    const bool more = ok && wire::Parse(request_, parsed).ok();
    std::unique_lock lock(mutex_);
    credit_ = more ? SaturatingAdd(credit_, parsed.credit()) : kSaturated;
    grpc::ByteBuffer request;
    request.Swap(&request_);
    if (more && !ended_) StartRead(&request_);
    const bool first = !std::exchange(opened_, true);
    const bool resumes = std::exchange(stalled_, false);
    lock.unlock();
    if (first)
      ok ? Open(request) : End({grpc::INVALID_ARGUMENT, "no request came"});
    if (resumes) Send();
  }

 private:
  void Send() override {
    {
      const std::lock_guard lock(mutex_);
      stalled_ = credit_ == 0;
      if (stalled_) return;
      --credit_;
    }
    ReplyStream::Send();
  }

  void End(const grpc::Status& status) override {
    {
      const std::lock_guard lock(mutex_);
      ended_ = true;
    }
    Finish(status);
  }

  grpc::ByteBuffer request_;
  std::mutex mutex_;  // Guards the members below.
  int64_t credit_ = 0;
  bool opened_ = false;
  bool stalled_ = false;  // A message is ready, and waits for credit.
  bool ended_ = false;
};

}  // namespace

grpc::ServerWriteReactor<grpc::ByteBuffer>* NewReplyStream(
    const grpc::ByteBuffer& request, Opener open, StreamWorkers& shared) {
  auto* stream = new ReplyStream<grpc::ServerWriteReactor<grpc::ByteBuffer>>(
      std::move(open), shared);
  stream->Open(request);
  return stream;
}

grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* NewCreditedStream(
    Opener open, StreamWorkers& shared) {
  return new CreditedStream(std::move(open), shared);
}

}  // namespace jagfeed::server
