#include "jagfeed/client/internal/batch_stream.h"

#include <utility>

#include "jagfeed/client/internal/rows_call.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::internal {

BatchStream::BatchStream(std::shared_ptr<const ViewState> view,
                         v1::StreamRowsRequest request, Interrupt interrupt,
                         std::function<void()> before_wait)
    : view_(std::move(view)),
      request_(std::move(request)),
      interrupt_(std::move(interrupt)),
      before_wait_(std::move(before_wait)) {}

BatchStream::~BatchStream() = default;

absl::StatusOr<std::optional<StepBatch>> BatchStream::Next() {
  std::optional<StepBatch> next;
  JAGFEED_RETURN_IF_ERROR(view_->Retry(interrupt_, [&] {
    absl::Status status = call_ == nullptr ? Connect() : absl::OkStatus();
    if (status.ok()) status = Read(next);
    return status.ok() ? status
                       : std::exchange(call_, nullptr)->Explain(status);
  }));
  if (next && request_.has_epoch()) {
    request_.mutable_epoch()->mutable_cursor()->set_position(next->end);
  }
  return next;
}

void BatchStream::Finish() {
  Step none;
  call_->rows().NextStep(none).IgnoreError();
}

absl::Status BatchStream::Connect() {
  call_ =
      std::make_unique<RowsCall>(*view_->connection, interrupt_, before_wait_);
  JAGFEED_RETURN_IF_ERROR(call_->Start(request_));
  if (call_->rows().schema() != view_->schema) {
    return wire::MalformedReply("its fields are not the view's");
  }
  JAGFEED_ASSIGN_OR_RETURN(
      const CollateOptions options,
      wire::FromProto(request_.has_epoch() ? request_.epoch().collate()
                                           : request_.batch().collate()));
  JAGFEED_ASSIGN_OR_RETURN(layout_, ResolveLayout(view_->schema, options));
  return absl::OkStatus();
}

absl::Status BatchStream::Read(std::optional<StepBatch>& next) {
  Step step;
  JAGFEED_ASSIGN_OR_RETURN(const bool more, call_->rows().NextStep(step));
  if (!more) return absl::OkStatus();
  const int64_t end = step.end;
  JAGFEED_ASSIGN_OR_RETURN(Batch batch,
                           Collate(layout_, std::move(step), call_->rows()));
  next = {std::move(batch), end};
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
