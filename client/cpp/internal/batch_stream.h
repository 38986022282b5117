#ifndef JAGFEED_CLIENT_INTERNAL_BATCH_STREAM_H_
#define JAGFEED_CLIENT_INTERNAL_BATCH_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "jagfeed/client/internal/delivery.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/collate/usage.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::internal {

class RowsCall;
class ShardHolds;

struct StepBatch {
  Batch batch;
  // The cursor once the batch is taken: this one, at the position `end`.
  std::shared_ptr<const Cursor> epoch;
  int64_t end = 0;
  Usage usage = {};
};

// The error for `steps` on an epoch that has none.
absl::Status NoStepsToRepeat();

// What a stream is to give.
struct Order {
  std::shared_ptr<const ViewState> view;
  std::shared_ptr<Delivery> delivery;
  v1::StreamRowsRequest request;
  // If set, that many batches, going on from epoch to epoch.
  std::optional<int64_t> steps = {};
};

// Collates the rows of a StreamRows call, in the one copy out of gRPC's buffers
// or the server's memory. If the connection is lost, it calls again from the
// end of the last whole batch. Not thread-safe.
class BatchStream {
 public:
  // `before_wait` runs whenever the stream is about to wait for the network.
  BatchStream(
      Order order, Interrupt interrupt,
      std::function<void()> before_wait = [] {});
  ~BatchStream();

  // Starts the call, if it has not started.
  absl::StatusOr<Route> route();

  // Empty at the end.
  absl::StatusOr<std::optional<StepBatch>> Next();

  // Call this now and then while not reading, or the connection seems lost.
  void Poll();

  // After the last batch: lets the call end in its own time, so that the server
  // does not count it as cancelled.
  void Finish();

 private:
  absl::StatusOr<std::optional<StepBatch>> NextInEpoch();
  // Retries `use` on a call that has started.
  absl::Status WithCall(absl::FunctionRef<absl::Status()> use);
  absl::Status Connect(const Link& link);
  // For an epoch over shards: makes the call read held parts, which it first
  // holds if need be.
  absl::Status HoldShards();
  absl::Status Read(std::optional<StepBatch>& next);

  const std::shared_ptr<const ViewState> view_;
  const std::shared_ptr<Delivery> delivery_;
  Transport best_;
  v1::StreamRowsRequest request_;
  std::optional<int64_t> steps_left_;
  const Interrupt interrupt_;
  const std::function<void()> before_wait_;
  std::string hold_id_;
  std::unique_ptr<ShardHolds> holds_;  // Of the current epoch.
  std::unique_ptr<RowsCall> call_;
  BatchLayout layout_;
  std::shared_ptr<const Cursor> epoch_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_BATCH_STREAM_H_
