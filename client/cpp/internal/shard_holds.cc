#include "jagfeed/client/internal/shard_holds.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::internal {

ShardHolds::ShardHolds(const ViewState& view,
                       std::vector<v1::StreamRowsRequest> requests, Turn turn,
                       const Interrupt& interrupt)
    : view_(view), turn_(turn), interrupt_(interrupt) {
  for (v1::StreamRowsRequest& request : requests) {
    // The reply to each renewal is then read only at the next, so renewing
    // never waits.
    request.set_credit(2);
    holds_.push_back({std::move(request)});
  }
}

absl::Status ShardHolds::Take() {
  for (size_t shard = 0; shard < holds_.size(); ++shard) {
    const auto open = [&](const Link& link) {
      return Open(holds_[shard], link);
    };
    JAGFEED_RETURN_IF_ERROR(
        view_.shards[shard].view->Retry(interrupt_, open, turn_));
  }
  return absl::OkStatus();
}

absl::Status ShardHolds::Renew() {
  if (absl::Now() - renewed_at_ <
      std::min(holds_.front().link->patience(), absl::Seconds(5)))
    return absl::OkStatus();
  v1::StreamRowsRequest grant;
  grant.set_credit(1);
  for (size_t shard = 0; shard < holds_.size(); ++shard) {
    Hold& hold = holds_[shard];
    absl::Status status = hold.call != nullptr
                              ? Exchange(hold, grant)
                              : absl::UnavailableError("it is lost");
    if (absl::IsUnavailable(status)) {
      // This is the replica that the shard's rows are now fetched from.
      const auto link =
          view_.shards[shard].view->connection->Links(turn_).front();
      if (!link->lost()) status = Open(hold, *link);
    }
    // Any other failure shows when rows are fetched, if it matters.
    if (absl::IsCancelled(status)) return status;
  }
  renewed_at_ = absl::Now();
  return absl::OkStatus();
}

absl::Status ShardHolds::Open(Hold& hold, const Link& link) {
  hold.link = link.shared_from_this();
  hold.call = std::make_unique<Call>(link, "StreamRows", interrupt_);
  return Exchange(hold, hold.request);
}

absl::Status ShardHolds::Exchange(Hold& hold,
                                  const v1::StreamRowsRequest& message) {
  grpc::ByteBuffer reply;
  absl::StatusOr<bool> open = hold.call->Send(message, /*last=*/false);
  if (open.ok()) open = hold.call->Receive(reply);
  if (!open.value_or(false)) hold.call.reset();
  return open.status();
}

}  // namespace jagfeed::internal
