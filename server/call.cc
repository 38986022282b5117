#include "jagfeed/server/call.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/cache.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {
namespace {

using Kind = Method::Kind;

// The calls in progress that are not streams. Each takes some tens of
// kilobytes.
constexpr int64_t kMostOtherCalls = 8192;

class RunningCall final : public Reactor,
                          public Call,
                          public Caller,
                          public std::enable_shared_from_this<RunningCall> {
 public:
  RunningCall(grpc::CallbackServerContext& context, const Method& method,
              CallResources& resources)
      : context_(context), method_(method), resources_(resources) {}

  void Start(absl::Status admitted) {
    self_ = shared_from_this();
    if (admitted.ok()) admitted = TakePlace();
    if (!admitted.ok()) return End(admitted);
    if (method_.kind == Kind::kPing) return QueueHandler();
    StartRead(&incoming_);
  }

  void set_dataset(std::string name) override { dataset_ = std::move(name); }

  absl::StatusOr<bool> Read(google::protobuf::MessageLite& message,
                            std::chrono::nanoseconds patience) override {
    if (!std::exchange(reading_ahead_, true)) StartRead(&incoming_);
    std::unique_lock lock(mutex_);
    if (!read_done_.wait_for(lock, patience,
                             [this] { return read_.has_value(); }))
      return absl::DeadlineExceededError("no message came");
    const bool more = std::exchange(read_, std::nullopt).value_or(false);
    lock.unlock();
    if (!more)
      return context_.IsCancelled() ? absl::CancelledError()
                                    : absl::StatusOr<bool>(false);
    const grpc::ByteBuffer bytes = TakeIncoming();
    // The next message arrives while the handler works on this one.
    StartRead(&incoming_);
    JAGFEED_RETURN_IF_ERROR(wire::Parse(bytes, message));
    return true;
  }

  bool Gone() const override { return absence_.Lasts(cancelled_); }

  void Wake() override {
    std::unique_lock lock(mutex_);
    woken_ = !std::exchange(parked_, false);
    if (woken_) return;
    lock.unlock();
    QueueHandler();
  }

 private:
  bool is_stream() const {
    return method_.kind == Kind::kStream ||
           method_.kind == Kind::kCreditedStream;
  }

  // Counts the call against the limits.
  absl::Status TakePlace() {
    std::atomic<int64_t>& count =
        is_stream() ? resources_.streams : resources_.other_calls;
    if (++count > (is_stream() ? resources_.max_streams : kMostOtherCalls)) {
      --count;
      if (!is_stream())
        return Transient(ResourceExhausted("the server has its limit of ",
                                           kMostOtherCalls, " calls"));
      return ResourceExhausted("the server has its limit of ",
                               resources_.max_streams,
                               " streams; see --max-streams");
    }
    counted_in_ = &count;
    if (is_stream()) resources_.metrics.open_streams.Increment();
    return absl::OkStatus();
  }

  grpc::ByteBuffer TakeIncoming() {
    grpc::ByteBuffer message;
    message.Swap(&incoming_);
    return message;
  }

  void OnReadDone(bool ok) override {
    if (!std::exchange(has_request_, true)) return OnRequest(ok);
    if (method_.kind == Kind::kCreditedStream) return OnCredit(ok);
    const std::lock_guard lock(mutex_);
    read_ = ok;
    read_done_.notify_one();
  }

  void OnRequest(bool ok) {
    if (!ok)
      return End(InvalidArgument("the call needs at least one valid message"));
    request_ = incoming_;
    if (method_.kind == Kind::kCreditedStream) {
      OnCredit(ok);
    } else {
      incoming_.Clear();
    }
    if (method_.kind == Kind::kUpload) {
      MemoryBudget& budget = resources_.waiting_uploads;
      const int64_t bytes =
          std::min(budget.limit(), resources_.window_bytes +
                                       static_cast<int64_t>(request_.Length()));
      if (const absl::Status status = budget.Charge(bytes); !status.ok())
        return End(Transient(status));
      upload_bytes_ = bytes;
    }
    QueueHandler();
  }

  // A client that has closed its side, or gone, needs no more credit.
  void OnCredit(bool ok) {
    v1::StreamRowsRequest parsed;
    const bool more = ok && wire::Parse(TakeIncoming(), parsed).ok();
    std::unique_lock lock(mutex_);
    credit_ = more ? SaturatingAdd(credit_, parsed.credit()) : kSaturated;
    if (more && !ended_) StartRead(&incoming_);
    if (!std::exchange(stalled_, false)) return;
    lock.unlock();
    Send();
  }

  void QueueHandler() {
    auto task = [self = shared_from_this()] { self->RunHandler(); };
    if (method_.lane)
      return method_.pool->Run(method_.lane(request_), std::move(task));
    method_.pool->Run(std::move(task));
  }

  void RunHandler() {
    const CallerScope scope(shared_from_this());
    OpenedReply opened =
        cancelled_ ? absl::CancelledError() : method_.open(request_, *this);
    if (IsPending(opened.status())) return Park();
    request_.Clear();
    if (!opened.ok()) return End(opened.status());
    reply_ = *std::move(opened);
    if (is_stream()) return Make();
    End(reply_->Next(wire::kMessageBytes, writing_).status(), &writing_);
  }

  // Waits for Wake, which may have come already.
  void Park() {
    std::unique_lock lock(mutex_);
    parked_ = !std::exchange(woken_, false);
    if (parked_) return;
    lock.unlock();
    QueueHandler();
  }

  // A stream holds up to three messages' worth of memory. It takes a small part
  // of what the others leave of half the budget, so that there is room for any
  // that come later.
  int64_t ChooseMessageBytes() {
    const int64_t room = Buffer::Budget().limit() / 2 -
                         3 * (resources_.message_bytes - message_bytes_);
    const int64_t bytes =
        std::clamp(room / (6 * resources_.streams), wire::kLeastMessageBytes,
                   wire::kMessageBytes);
    resources_.message_bytes += bytes - std::exchange(message_bytes_, bytes);
    return bytes;
  }

  void Make() {
    Metrics& metrics = resources_.metrics;
    const int64_t rows_before = reply_->rows();
    made_ = metrics.collate_timing.Measure(
        [this] { return reply_->Next(ChooseMessageBytes(), next_); });
    metrics.Count(reply_->TakeUsage());
    metrics.sent_rows.Increment(
        static_cast<double>(reply_->rows() - rows_before));
    metrics.sent_bytes.Increment(static_cast<double>(next_.Length()));
    Join();
  }

  void OnWriteDone(bool ok) override {
    connected_ = ok;
    writing_.Clear();
    Join();
  }

  // Runs at the end of each write and of each Make, and goes on after the later
  // one.
  void Join() {
    if (--in_progress_ > 0) return;
    if (!connected_ || cancelled_) return End(absl::CancelledError());
    if (made_.value_or(false)) return Send();
    End(made_.status());
  }

  // Writes the message that is ready, if there is credit for it, and makes the
  // next.
  void Send() {
    if (method_.kind == Kind::kCreditedStream) {
      const std::lock_guard lock(mutex_);
      stalled_ = credit_ == 0;
      if (stalled_) return;
      --credit_;
    }
    in_progress_ = 2;
    writing_.Swap(&next_);
    resources_.workers.Run([self = shared_from_this()] {
      const CallerScope scope(self);
      self->Make();
    });
    StartWrite(&writing_);
  }

  // A call that has just one reply sends it here, together with the status.
  void End(const absl::Status& status,
           const grpc::ByteBuffer* only_reply = nullptr) {
    {
      const std::lock_guard lock(mutex_);
      ended_ = true;
    }
    if (method_.needs)
      resources_.metrics.CountCall(method_.name, status.code(),
                                   std::chrono::steady_clock::now() - start_);
    context_.AddTrailingMetadata(wire::kAnswerTrailer, "1");
    if (IsTransient(status))
      context_.AddTrailingMetadata(wire::kRetryTrailer, "100");
    if (status.ok() && only_reply != nullptr)
      return StartWriteAndFinish(only_reply, {}, grpc::Status::OK);
    Finish(
        wire::ToGrpc(dataset_.empty() ? status : InDataset(status, dataset_)));
  }

  void OnCancel() override {
    cancelled_ = true;
    absence_.Lasts(true);  // This starts its clock.
    Wake();
  }

  // The cache may refer to this object for longer, so what it holds is released
  // here.
  void OnDone() override {
    reply_.reset();
    next_.Clear();
    resources_.message_bytes -= message_bytes_;
    resources_.waiting_uploads.Refund(upload_bytes_);
    if (counted_in_ != nullptr) --*counted_in_;
    if (counted_in_ != nullptr && is_stream())
      resources_.metrics.open_streams.Decrement();
    std::exchange(self_, nullptr);
  }

  grpc::CallbackServerContext& context_;
  const Method& method_;
  CallResources& resources_;
  const std::chrono::steady_clock::time_point start_ =
      std::chrono::steady_clock::now();
  std::shared_ptr<RunningCall> self_;  // Set until gRPC is done with the call.
  std::atomic<bool> cancelled_ = false;
  mutable Absence absence_;

  // What the call has taken of the resources.
  std::atomic<int64_t>* counted_in_ = nullptr;
  int64_t upload_bytes_ = 0;
  int64_t message_bytes_ = 0;

  // These belong to the one read that is in flight.
  grpc::ByteBuffer incoming_;
  bool has_request_ = false;

  // The write and the Make that are running. Counting it down hands their
  // members over to the thread that goes on.
  std::atomic<int> in_progress_ = 1;
  // These belong to the handler, and then to Make.
  grpc::ByteBuffer request_;
  bool reading_ahead_ = false;
  std::string dataset_;
  std::unique_ptr<Reply> reply_;
  absl::StatusOr<bool> made_;
  grpc::ByteBuffer next_;
  // These belong to the write.
  grpc::ByteBuffer writing_;
  bool connected_ = true;

  std::mutex mutex_;  // Guards the members below.
  std::condition_variable read_done_;
  std::optional<bool> read_;  // The outcome of an upload's read.
  int64_t credit_ = 0;
  bool stalled_ = false;  // A message is ready, and waits for credit.
  bool parked_ = false;   // The handler was turned away, and waits for Wake.
  bool woken_ = false;    // Wake came while the handler was not parked.
  bool ended_ = false;
};

}  // namespace

Reactor* StartCall(grpc::CallbackServerContext& context, const Method& method,
                   CallResources& resources, const absl::Status& admitted) {
  const auto call = std::make_shared<RunningCall>(context, method, resources);
  call->Start(admitted);
  return call.get();
}

}  // namespace jagfeed::server
