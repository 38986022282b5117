#include "jagfeed/server/push.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "grpcpp/alarm.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/column_pieces.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {
namespace {

// Cancels a call, unless it is destroyed in time.
class Deadline {
 public:
  Deadline(grpc::ServerContext& context, std::chrono::nanoseconds timeout) {
    target_->context = &context;
    alarm_.Set(std::chrono::system_clock::now() + timeout,
               [target = target_](bool expired) {
                 const std::lock_guard lock(target->mutex);
                 if (expired && target->context) target->context->TryCancel();
               });
  }

  ~Deadline() {
    const std::lock_guard lock(target_->mutex);
    target_->context = nullptr;
  }

 private:
  // Shared, because the alarm's callback may run after the call has ended.
  struct Target {
    std::mutex mutex;
    grpc::ServerContext* context = nullptr;
  };

  const std::shared_ptr<Target> target_ = std::make_shared<Target>();
  grpc::Alarm alarm_;
};

// Reads the messages of a call that holds something others need. It is
// cancelled once it has kept them waiting for `timeout`, less a second for each
// MiB that has come since. So neither a stall nor a trickle holds on for long.
template <typename Request>
class HurriedReader {
 public:
  HurriedReader(grpc::ServerContext& context,
                grpc::ServerReader<Request>& reader,
                std::chrono::milliseconds timeout)
      : context_(context), reader_(reader), timeout_(timeout), left_(timeout) {}

  bool Read(Request& request) {
    const auto start = std::chrono::steady_clock::now();
    const Deadline deadline(context_, left_);
    const bool more = reader_.Read(&request);
    const std::chrono::microseconds earned(request.ByteSizeLong());
    left_ = std::min(
        timeout_, left_ + earned - (std::chrono::steady_clock::now() - start));
    if (!more && context_.IsCancelled())
      spdlog::warn("an upload stalled or was cancelled");
    return more;
  }

 private:
  grpc::ServerContext& context_;
  grpc::ServerReader<Request>& reader_;
  const std::chrono::nanoseconds timeout_;
  std::chrono::nanoseconds left_;
};

}  // namespace

absl::StatusOr<v1::PushResponse> ReceivePush(
    grpc::ServerContext& context, grpc::ServerReader<v1::PushRequest>& reader,
    const Catalog& catalog, Metrics& metrics,
    std::chrono::milliseconds timeout) {
  v1::PushRequest first;
  if (!reader.Read(&first)) {
    return InvalidArgument("a push needs at least one valid message");
  }
  const auto store = catalog.FindOrDraft(first.dataset(), first.instance());
  JAGFEED_RETURN_IF_ERROR(InDataset(store.status(), first.dataset()));

  // Looking ahead means that a push of one message never waits for the network
  // while it owns the tail.
  v1::PushRequest next;
  bool more = reader.Read(&next);
  bool written = false;  // Stays false for a retry of a committed push.
  size_t bytes = 0;
  const auto add = [&](const v1::PushRequest& request, Appender& appender) {
    for (const v1::Column& column : request.columns()) {
      JAGFEED_ASSIGN_OR_RETURN(const ColumnPiece piece,
                               wire::FromProto(column));
      JAGFEED_RETURN_IF_ERROR(appender.Add(piece));
      bytes += piece.values.size();
    }
    return absl::OkStatus();
  };
  const absl::StatusOr<Commit> commit =
      (*store)->Push(first.push_id(), [&](Appender& appender) {
        written = true;
        JAGFEED_RETURN_IF_ERROR(add(first, appender));
        for (HurriedReader hurried(context, reader, timeout); more;) {
          JAGFEED_RETURN_IF_ERROR(add(next, appender));
          more = hurried.Read(next);
        }
        return context.IsCancelled() ? absl::CancelledError()
                                     : absl::OkStatus();
      });
  JAGFEED_RETURN_IF_ERROR(InDataset(commit.status(), first.dataset()));

  v1::PushResponse response;
  response.set_first_row(commit->first_row);
  response.set_rows(commit->end_row - commit->first_row);
  if (written) {
    metrics.pushed_rows.Increment(static_cast<double>(response.rows()));
    metrics.pushed_bytes.Increment(static_cast<double>(bytes));
  }
  return response;
}

absl::StatusOr<std::string> ReceivePositions(
    grpc::ServerContext& context,
    grpc::ServerReader<v1::PutPositionsRequest>& reader,
    const Resolver& resolver, std::chrono::milliseconds timeout) {
  v1::PutPositionsRequest request;
  if (!reader.Read(&request) || request.count() < 0) {
    return InvalidArgument("the first message needs the count of positions");
  }
  const std::string expected = request.digest();
  return resolver.PutPositions(expected, [&]() -> absl::StatusOr<Buffer> {
    const int64_t count = request.count();
    JAGFEED_ASSIGN_OR_RETURN(
        Buffer positions,
        Buffer::Allocate(SaturatingMultiply(count, sizeof(int64_t))));
    CopyingSink sink(positions.span());
    HurriedReader hurried(context, reader, timeout);
    do {
      sink.Write(AsBytes(wire::AsSpan(request.values())));
    } while (hurried.Read(request));
    if (sink.filled()) return positions;
    return InvalidArgument("the positions that came are not the ", count,
                           " that were declared");
  });
}

}  // namespace jagfeed::server
