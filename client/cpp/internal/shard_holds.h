#ifndef JAGFEED_CLIENT_INTERNAL_SHARD_HOLDS_H_
#define JAGFEED_CLIENT_INTERNAL_SHARD_HOLDS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "jagfeed/client/internal/call.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::internal {

// Makes each shard keep its part for one epoch, so that the epoch can finish
// after the set has been replaced or dropped. A hold is a call that stays open:
// see ShardRequest.hold. It outlives the epoch's other calls, which may be
// reset and made again. Not thread-safe.
class ShardHolds {
 public:
  // `requests` has one for each of the view's shards, with no rows. The view
  // and `interrupt` must outlive this.
  ShardHolds(const ViewState& view, std::vector<v1::StreamRowsRequest> requests,
             Turn turn, const Interrupt& interrupt);

  // Opens every hold, with the usual retries.
  absl::Status Take();
  // Call this often. Now and then it sends a message on each hold, so that no
  // proxy takes it for idle, and tries to open again any that has been lost. It
  // fails only if it is interrupted.
  absl::Status Renew();

 private:
  struct Hold {
    v1::StreamRowsRequest request;
    std::shared_ptr<const Link> link = nullptr;
    std::unique_ptr<Call> call = nullptr;  // Null while it is lost.
  };

  absl::Status Open(Hold& hold, const Link& link);
  static absl::Status Exchange(Hold& hold,
                               const v1::StreamRowsRequest& message);

  const ViewState& view_;
  const Turn turn_;
  const Interrupt& interrupt_;
  std::vector<Hold> holds_;
  absl::Time renewed_at_ = absl::Now();
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_SHARD_HOLDS_H_
