#include "jagfeed/client/internal/upload.h"

#include <algorithm>
#include <set>
#include <string>

#include "jagfeed/client/internal/rows_call.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/column_pieces.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::internal {
namespace {

// A PutPositions call.
class Upload {
 public:
  Upload(const Link& link, const Interrupt& interrupt,
         const std::string& digest, int64_t count)
      : call_(link, "PutPositions", interrupt), left_(count) {
    request_.set_count(count);
    request_.set_digest(digest);
    Send();
  }

  // False once the list is complete, the server has it anyway, or the call
  // failed.
  bool open() const { return open_.value_or(false); }

  void Add(std::span<const int64_t> values) {
    constexpr int64_t kMost = wire::kMessageBytes / wire::kMaxVarintBytes;
    while (open() && !values.empty()) {
      const int64_t count =
          std::min(std::ssize(values), kMost - request_.values_size());
      wire::Append(values.first(count), *request_.mutable_values());
      values = values.subspan(count);
      left_ -= count;
      if (left_ <= 0 || request_.values_size() == kMost) Send();
    }
  }

  // Precondition: it is not open.
  absl::Status Finish() {
    JAGFEED_RETURN_IF_ERROR(open_.status());
    v1::PutPositionsResponse response;
    return call_.ReceiveOnly(response);
  }

 private:
  void Send() {
    open_ = call_.Send(request_, /*last=*/left_ <= 0);
    request_.Clear();
  }

  Call call_;
  v1::PutPositionsRequest request_;
  int64_t left_;
  absl::StatusOr<bool> open_ = true;
};

absl::Status CopyExtents(wire::RowStream& rows, Upload& upload) {
  if (rows.schema().size() != 1)
    return wire::MalformedReply("it has the wrong number of fields");
  for (Step step; upload.open();) {
    JAGFEED_ASSIGN_OR_RETURN(const bool more, rows.NextStep(step));
    if (!more) return wire::MalformedReply("it has too few rows");
    JAGFEED_ASSIGN_OR_RETURN(const auto extents, rows.Measure(0, step.row_ids));
    upload.Add(extents);
  }
  return absl::OkStatus();
}

absl::Status UploadExtents(const ViewState::Shard& shard, int field,
                           const Link& planner, const Interrupt& interrupt) {
  const Field& measured = shard.view->schema[field];
  v1::StreamRowsRequest request;
  *request.mutable_shape()->mutable_view() = shard.view->spec;
  request.mutable_shape()->set_field(measured.name);
  absl::Status uploaded;  // Kept apart, since the shard is not to blame for it.
  JAGFEED_RETURN_IF_ERROR(shard.view->Retry(interrupt, [&](const Link& link) {
    Upload upload(planner, interrupt, shard.outline.extents(field),
                  shard.outline.rows() * measured.shape.varying_axes());
    RowsCall call(link, interrupt);
    JAGFEED_RETURN_IF_ERROR(
        call.Explain(call.Start(request, Transport::kGrpc)));
    JAGFEED_RETURN_IF_ERROR(call.Explain(CopyExtents(call.rows(), upload)));
    uploaded = upload.Finish();
    return absl::OkStatus();
  }));
  return uploaded;
}

}  // namespace

absl::Status UploadLists(const ViewState& view, const Link& link,
                         const Interrupt& interrupt) {
  for (const auto& [digest, list] : view.lists) {
    const auto positions = list.span<const int64_t>();
    Upload upload(link, interrupt, digest, std::ssize(positions));
    upload.Add(positions);
    JAGFEED_RETURN_IF_ERROR(upload.Finish());
  }
  std::set<std::string> done = {""};  // Fields of equal lengths share a list.
  for (const ViewState::Shard& shard : view.shards) {
    for (int field = 0; field < shard.outline.extents_size(); ++field) {
      if (done.insert(shard.outline.extents(field)).second)
        JAGFEED_RETURN_IF_ERROR(UploadExtents(shard, field, link, interrupt));
    }
  }
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
