#include "jagfeed/server/push.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/column_pieces.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {
namespace {

// Reads the messages of a call that holds something others need. It is
// cancelled once it has kept them waiting for `timeout`, less a second for each
// MiB that has come since. So neither a stall nor a trickle holds on for long.
class HurriedReader {
 public:
  HurriedReader(Call& call, std::chrono::milliseconds timeout)
      : call_(call), timeout_(timeout), left_(timeout) {}

  absl::StatusOr<bool> Read(google::protobuf::MessageLite& request) {
    const auto start = std::chrono::steady_clock::now();
    absl::StatusOr<bool> more = call_.Read(request, left_);
    const std::chrono::microseconds earned(request.ByteSizeLong());
    left_ = std::min(
        timeout_, left_ + earned - (std::chrono::steady_clock::now() - start));
    if (!absl::IsDeadlineExceeded(more.status())) return more;
    spdlog::warn("cancelled an upload that stalled");
    return absl::CancelledError(
        "the upload stalled, or fell behind 1 MB a second; see --push-timeout");
  }

 private:
  Call& call_;
  const std::chrono::nanoseconds timeout_;
  std::chrono::nanoseconds left_;
};

}  // namespace

absl::StatusOr<v1::PushResponse> ReceivePush(
    const v1::PushRequest& first, Call& call, const Catalog& catalog,
    Metrics& metrics, std::chrono::milliseconds timeout) {
  JAGFEED_ASSIGN_OR_RETURN(
      const auto store, catalog.FindOrDraft(first.dataset(), first.instance()));
  // Looking ahead means that a push of one message never waits for the network
  // while it owns the tail.
  HurriedReader reader(call, timeout);
  v1::PushRequest next;
  JAGFEED_ASSIGN_OR_RETURN(bool more, reader.Read(next));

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
  const auto write = [&](Appender& appender) {
    written = true;
    JAGFEED_RETURN_IF_ERROR(add(first, appender));
    while (more) {
      JAGFEED_RETURN_IF_ERROR(add(next, appender));
      JAGFEED_ASSIGN_OR_RETURN(more, reader.Read(next));
    }
    return absl::OkStatus();
  };
  JAGFEED_ASSIGN_OR_RETURN(const Commit commit,
                           store->Push(first.push_id(), write));

  v1::PushResponse response;
  response.set_first_row(commit.first_row);
  response.set_rows(commit.end_row - commit.first_row);
  if (written) {
    metrics.pushed_rows.Increment(static_cast<double>(response.rows()));
    metrics.pushed_bytes.Increment(static_cast<double>(bytes));
  }
  return response;
}

absl::StatusOr<v1::PutPositionsResponse> ReceivePositions(
    v1::PutPositionsRequest request, Call& call, const Resolver& resolver,
    std::chrono::milliseconds timeout) {
  const int64_t count = request.count();
  if (count < 0)
    return InvalidArgument("the first message needs the count of positions");
  const auto receive = [&]() -> absl::StatusOr<Buffer> {
    JAGFEED_ASSIGN_OR_RETURN(
        Buffer positions,
        Buffer::Allocate(SaturatingMultiply(count, sizeof(int64_t))));
    CopyingSink sink(positions.span());
    HurriedReader reader(call, timeout);
    for (bool more = true; more;) {
      sink.Write(AsBytes(wire::AsSpan(request.values())));
      JAGFEED_ASSIGN_OR_RETURN(more, reader.Read(request));
    }
    if (sink.filled()) return positions;
    return InvalidArgument("the positions that came are not the ", count,
                           " that were declared");
  };
  v1::PutPositionsResponse response;
  JAGFEED_ASSIGN_OR_RETURN(
      *response.mutable_digest(),
      resolver.PutPositions(std::string(request.digest()), receive));
  return response;
}

}  // namespace jagfeed::server
