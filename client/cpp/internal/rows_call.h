#ifndef JAGFEED_CLIENT_INTERNAL_ROWS_CALL_H_
#define JAGFEED_CLIENT_INTERNAL_ROWS_CALL_H_

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "jagfeed/client/internal/call.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/proto/row_stream.h"

namespace jagfeed::internal {

// One attempt at a StreamRows call.
class RowsCall {
 public:
  // `before_wait` runs whenever the call is about to wait for the network.
  RowsCall(
      const Connection& connection, const Interrupt& interrupt,
      const std::function<void()>& before_wait = [] {})
      : call_(connection, "StreamRows", interrupt),
        rows_([this, before_wait](grpc::ByteBuffer& message) {
          before_wait();
          absl::StatusOr<bool> received = call_.Receive(message);
          failure_ = received.status();
          return received;
        }) {}

  // Sends the request, and reads the header.
  absl::Status Start(const v1::StreamRowsRequest& request) {
    dataset_ = wire::ViewOf(request).dataset();
    failure_ = call_.Send(request, /*last=*/true).status();
    return failure_.ok() ? rows_.ReadHeader() : failure_;
  }

  wire::RowDecoder& rows() { return rows_; }
  void Poll() { call_.Poll(); }

  // What to report for a status that arose while reading: the server's own
  // words if the call failed, and else the status with its dataset.
  absl::Status Explain(const absl::Status& status) const {
    return failure_.ok() ? InDataset(status, dataset_) : failure_;
  }

 private:
  Call call_;
  wire::RowDecoder rows_;
  std::string dataset_;
  absl::Status failure_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_ROWS_CALL_H_
