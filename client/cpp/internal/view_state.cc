#include "jagfeed/client/internal/view_state.h"

#include <algorithm>
#include <utility>

#include "jagfeed/client/internal/call.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/column_pieces.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::internal {
namespace {

absl::Status Upload(Call& call, const std::string& digest,
                    std::span<const int64_t> positions) {
  v1::PutPositionsRequest request;
  request.set_count(std::ssize(positions));
  request.set_digest(digest);
  for (bool open = true; open; request.Clear()) {
    const int64_t count = std::min(std::ssize(positions),
                                   wire::kMessageBytes / wire::kMaxVarintBytes);
    wire::Append(positions.first(count), *request.mutable_values());
    positions = positions.subspan(count);
    JAGFEED_ASSIGN_OR_RETURN(open, call.Send(request, positions.empty()));
  }
  v1::PutPositionsResponse response;
  return call.ReceiveOnly(response);
}

}  // namespace

absl::Status ViewState::Retry(const Interrupt& interrupt,
                              absl::FunctionRef<absl::Status()> attempt) const {
  return connection->Retry(interrupt, [&] {
    // Other clients' lists may push ours out again before we have used them.
    constexpr int kUploads = 3;
    for (int uploads = 0;; ++uploads) {
      absl::Status status = attempt();
      if (!absl::IsAborted(status)) return status;
      if (uploads == kUploads) {
        return ResourceExhausted(
            "the server cannot hold all of this view's lists of rows at once");
      }
      for (const auto& [digest, list] : lists) {
        Call call(*connection, "PutPositions", interrupt);
        JAGFEED_RETURN_IF_ERROR(
            Upload(call, digest, list.span<const int64_t>()));
      }
    }
  });
}

absl::Status ViewState::Ask(const char* method,
                            const google::protobuf::MessageLite& request,
                            google::protobuf::MessageLite& response) const {
  return Retry(connection->interrupt(), [&] {
    return connection->AskOnce(method, request, response,
                               connection->interrupt());
  });
}

absl::StatusOr<v1::Dataset> ViewState::DescribeDataset(
    const Interrupt& interrupt) const {
  v1::DescribeDatasetRequest request;
  request.set_name(spec.dataset());
  request.set_instance(spec.instance());
  v1::DescribeDatasetResponse response;
  JAGFEED_RETURN_IF_ERROR(connection->Retry(interrupt, [&] {
    return connection->AskOnce("DescribeDataset", request, response, interrupt);
  }));
  return std::move(*response.mutable_dataset());
}

absl::Status ViewState::Resolve() {
  v1::DescribeViewRequest request;
  *request.mutable_view() = spec;
  v1::DescribeViewResponse response;
  JAGFEED_RETURN_IF_ERROR(Ask("DescribeView", request, response));
  JAGFEED_ASSIGN_OR_RETURN(schema, wire::FromProto(response.fields()));
  rows = response.rows();
  // Any parts were pinned before they were joined.
  if (spec.parts().empty() && !response.snapshot_rows().empty()) {
    spec.set_snapshot_rows(response.snapshot_rows(0));
  }
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
