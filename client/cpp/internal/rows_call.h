#ifndef JAGFEED_CLIENT_INTERNAL_ROWS_CALL_H_
#define JAGFEED_CLIENT_INTERNAL_ROWS_CALL_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "jagfeed/client/internal/call.h"
#include "jagfeed/client/internal/mapper.h"
#include "jagfeed/client/internal/shard_rows.h"
#include "jagfeed/client/transport.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/row_stream.h"

namespace jagfeed::internal {

// With shared memory the client does every cast, and cannot say in which row a
// value did not fit. So then this lowers `best`, and reads again.
absl::Status WithServersErrors(Transport& best,
                               absl::FunctionRef<absl::Status()> read);

// One attempt at a StreamRows call, by the best transport that works.
class RowsCall {
 public:
  // `before_wait` runs whenever the call is about to wait for the network.
  // `interrupt` must outlive this.
  RowsCall(
      const Link& link, const Interrupt& interrupt,
      std::function<void()> before_wait = [] {})
      : link_(link.shared_from_this()),
        interrupt_(interrupt),
        before_wait_(std::move(before_wait)) {}

  // Sends the request, reads the header, and maps what that names. If it
  // cannot, it asks again for the next transport down from `best`. `gpu` is
  // needed for kSharedGpuMemory.
  absl::Status Start(v1::StreamRowsRequest request, Transport best,
                     cuda::Gpu* gpu = nullptr);

  // The same for a request that reads the view's values, wherever they are. The
  // view must outlive this.
  absl::Status Start(const ViewState& view, v1::StreamRowsRequest request,
                     Transport best, cuda::Gpu* gpu = nullptr);

  const Link& link() const { return *link_; }

  // These are for after that.
  wire::RowStream& rows() {
    return shards_ ? static_cast<wire::RowStream&>(*shards_) : *rows_;
  }
  ShardRows* shards() {
    return shards_.get();
  }  // Null unless the view spans servers.
  const Route& route() const { return route_; }
  const std::vector<Mapping>& mappings() const { return mappings_; }
  void Poll() { call_->Poll(); }

  // What to report for a status that arose while reading: the server's own
  // words if the call failed, and else the status with its dataset.
  absl::Status Explain(const absl::Status& status) const {
    if (shards_ && !shards_->failure().ok()) return shards_->failure();
    return failure_.ok() ? InDataset(status, dataset_) : failure_;
  }

 private:
  absl::Status Send(v1::StreamRowsRequest& request);
  absl::StatusOr<bool> Receive(grpc::ByteBuffer& message);
  absl::Status MapRegions(cuda::Gpu* gpu);

  const std::shared_ptr<const Link> link_;
  const Interrupt& interrupt_;
  const std::function<void()> before_wait_;

  std::unique_ptr<Call> call_;
  std::unique_ptr<wire::RowDecoder> rows_;
  std::unique_ptr<ShardRows> shards_;  // If set, rows_ has only the plan.
  absl::Time started_;
  // Messages, in all.
  int64_t received_ = 0;
  int64_t granted_ = 0;
  Route route_;
  std::vector<Mapping> mappings_;
  std::string dataset_;
  absl::Status failure_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_ROWS_CALL_H_
