#ifndef JAGFEED_CLIENT_INTERNAL_BATCH_STREAM_H_
#define JAGFEED_CLIENT_INTERNAL_BATCH_STREAM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::internal {

class RowsCall;

struct StepBatch {
  Batch batch;
  int64_t end = 0;  // The cursor's position once the batch is taken.
};

// Collates the rows of a StreamRows call, in the one copy out of gRPC's
// buffers. If the connection is lost, it calls again from the end of the last
// whole batch. Not thread-safe.
class BatchStream {
 public:
  // An epoch in `request` must start from a cursor. `before_wait` runs whenever
  // the stream is about to wait for the network.
  BatchStream(
      std::shared_ptr<const ViewState> view, v1::StreamRowsRequest request,
      Interrupt interrupt, std::function<void()> before_wait = [] {});
  ~BatchStream();

  // Empty at the end.
  absl::StatusOr<std::optional<StepBatch>> Next();

  // After the last batch: lets the call end in its own time, so that the server
  // does not count it as cancelled.
  void Finish();

 private:
  absl::Status Connect();
  absl::Status Read(std::optional<StepBatch>& next);

  const std::shared_ptr<const ViewState> view_;
  v1::StreamRowsRequest request_;
  const Interrupt interrupt_;
  const std::function<void()> before_wait_;
  std::unique_ptr<RowsCall> call_;
  BatchLayout layout_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_BATCH_STREAM_H_
