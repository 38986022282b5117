#include "jagfeed/client/internal/view_state.h"

#include <utility>

#include "jagfeed/client/internal/upload.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/view_spec.h"
#include "jagfeed/proto/byte_stream.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::internal {

absl::Status ViewState::Retry(const Interrupt& interrupt, Attempt attempt,
                              Turn turn) const {
  const auto with_uploads = [&](const Link& link) {
    // Other clients' lists may push ours out again before we have used them.
    constexpr int kUploads = 3;
    for (int uploads = 0;; ++uploads) {
      absl::Status status = attempt(link);
      if (!absl::IsAborted(status)) return status;
      if (uploads == kUploads) {
        return ResourceExhausted(
            "the server cannot hold all of this view's lists of rows",
            shards.empty() ? "" : " and shapes", " at once");
      }
      JAGFEED_RETURN_IF_ERROR(UploadLists(*this, link, interrupt));
    }
  };
  return connection->Retry(interrupt, with_uploads, turn);
}

absl::Status ViewState::Ask(const char* method,
                            const google::protobuf::MessageLite& request,
                            google::protobuf::MessageLite& response,
                            Turn turn) const {
  const Interrupt& interrupt = connection->interrupt();
  return Retry(
      interrupt,
      [&](const Link& link) {
        return link.Ask(method, request, response, interrupt);
      },
      turn);
}

absl::StatusOr<v1::Dataset> ViewState::DescribeDataset(
    const Interrupt& interrupt) const {
  v1::DescribeDatasetRequest request;
  request.set_name(spec.dataset());
  request.set_instance(spec.instance());
  v1::DescribeDatasetResponse response;
  JAGFEED_RETURN_IF_ERROR(connection->Retry(interrupt, [&](const Link& link) {
    JAGFEED_RETURN_IF_ERROR(
        link.Ask("DescribeDataset", request, response, interrupt));
    const bool same = !spec.has_fingerprint() ||
                      spec.fingerprint() == response.dataset().fingerprint();
    return same ? absl::OkStatus() : InDataset(OtherRows(), spec.dataset());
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
  parts.clear();
  for (const auto& [name, part] : response.parts()) {
    JAGFEED_ASSIGN_OR_RETURN(parts[name], wire::FromProto(part));
  }
  // Any parts were pinned before they were joined.
  if (!spec.parts().empty()) return absl::OkStatus();
  if (!response.snapshot_rows().empty())
    spec.set_snapshot_rows(response.snapshot_rows(0));
  if (!response.fingerprints().empty())
    spec.set_fingerprint(response.fingerprints(0));
  return absl::OkStatus();
}

absl::Status ViewState::PointAt(const v1::Dataset& dataset) {
  spec.set_dataset(dataset.name());
  spec.clear_snapshot_rows();
  spec.clear_fingerprint();
  if (!connection->replicated()) {
    spec.set_instance(dataset.instance());
  } else if (dataset.sealed()) {
    spec.set_fingerprint(dataset.fingerprint());
  } else {
    return InDataset(
        FailedPrecondition("it must be sealed to be read from replicas"),
        dataset.name());
  }
  JAGFEED_ASSIGN_OR_RETURN(schema, wire::FromProto(dataset.fields()));
  return absl::OkStatus();
}

absl::StatusOr<v1::Outline> ViewState::Outline() const {
  v1::DescribeViewRequest request;
  *request.mutable_view() = spec;
  request.set_with_outline(true);
  v1::DescribeViewResponse response;
  JAGFEED_RETURN_IF_ERROR(Ask("DescribeView", request, response));
  const v1::Outline& outline = response.outline();
  if (outline.rows() != rows || outline.extents_size() != std::ssize(schema))
    return wire::MalformedReply("its outline is not the view's");
  return outline;
}

v1::SavedView ViewState::Save() const {
  v1::SavedView saved;
  *saved.mutable_view() = spec;
  saved.set_address(connection->address());
  for (const auto& [digest, list] : lists)
    saved.add_lists(list.data(), list.size());
  for (const Shard& shard : shards) *saved.add_shards() = shard.view->Save();
  return saved;
}

}  // namespace jagfeed::internal
