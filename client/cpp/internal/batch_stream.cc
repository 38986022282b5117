#include "jagfeed/client/internal/batch_stream.h"

#include <utility>

#include "jagfeed/client/internal/call.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::internal {

struct BatchStream::Attempt {
  explicit Attempt(const BatchStream& stream)
      : call(*stream.connection_, "StreamRows", stream.interrupt_),
        rows([this, &stream](grpc::ByteBuffer& message) {
          stream.before_wait_();
          absl::StatusOr<bool> received = call.Receive(message);
          failure = received.status();
          return received;
        }) {}

  Call call;
  wire::RowDecoder rows;
  BatchLayout layout;
  absl::Status failure;  // Of the call itself, as the server worded it.
};

BatchStream::BatchStream(std::shared_ptr<const Connection> connection,
                         v1::StreamRowsRequest request, Interrupt interrupt,
                         std::function<void()> before_wait)
    : connection_(std::move(connection)),
      request_(std::move(request)),
      interrupt_(std::move(interrupt)),
      before_wait_(std::move(before_wait)) {}

BatchStream::~BatchStream() = default;

absl::StatusOr<std::optional<StepBatch>> BatchStream::Next() {
  std::optional<StepBatch> next;
  JAGFEED_RETURN_IF_ERROR(connection_->Retry(interrupt_, [&] {
    absl::Status status = attempt_ == nullptr ? Connect() : absl::OkStatus();
    if (status.ok()) status = Read(next);
    if (status.ok()) return status;
    const std::unique_ptr<Attempt> failed = std::move(attempt_);
    if (!failed->failure.ok()) return failed->failure;
    return InDataset(status, wire::ViewOf(request_).dataset());
  }));
  if (next && request_.has_epoch()) {
    request_.mutable_epoch()->mutable_cursor()->set_position(next->end);
  }
  return next;
}

void BatchStream::Finish() {
  Step none;
  attempt_->rows.NextStep(none).IgnoreError();
}

absl::Status BatchStream::Connect() {
  attempt_ = std::make_unique<Attempt>(*this);
  attempt_->failure = attempt_->call.Send(request_, /*last=*/true).status();
  JAGFEED_RETURN_IF_ERROR(attempt_->failure);
  JAGFEED_RETURN_IF_ERROR(attempt_->rows.ReadHeader());
  JAGFEED_ASSIGN_OR_RETURN(
      const CollateOptions options,
      wire::FromProto(request_.has_epoch() ? request_.epoch().collate()
                                           : request_.batch().collate()));
  JAGFEED_ASSIGN_OR_RETURN(attempt_->layout,
                           ResolveLayout(attempt_->rows.schema(), options));
  return absl::OkStatus();
}

absl::Status BatchStream::Read(std::optional<StepBatch>& next) {
  Step step;
  JAGFEED_ASSIGN_OR_RETURN(const bool more, attempt_->rows.NextStep(step));
  if (!more) return absl::OkStatus();
  const int64_t end = step.end;
  JAGFEED_ASSIGN_OR_RETURN(
      Batch batch, Collate(attempt_->layout, std::move(step), attempt_->rows));
  next = {std::move(batch), end};
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
