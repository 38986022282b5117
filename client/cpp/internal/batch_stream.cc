#include "jagfeed/client/internal/batch_stream.h"

#include <utility>

#include "jagfeed/client/internal/rows_call.h"
#include "jagfeed/client/internal/shard_holds.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::internal {

absl::Status NoStepsToRepeat() {
  return FailedPrecondition(
      "steps cannot be filled, because an epoch has no batches");
}

BatchStream::BatchStream(Order order, Interrupt interrupt,
                         std::function<void()> before_wait)
    : view_(std::move(order.view)),
      delivery_(std::move(order.delivery)),
      best_(delivery_->best()),
      request_(std::move(order.request)),
      steps_left_(order.steps),
      interrupt_(std::move(interrupt)),
      before_wait_(std::move(before_wait)) {}

BatchStream::~BatchStream() = default;

absl::StatusOr<std::optional<StepBatch>> BatchStream::Next() {
  if (!steps_left_) return NextInEpoch();
  if (*steps_left_ == 0) return std::nullopt;
  JAGFEED_ASSIGN_OR_RETURN(std::optional<StepBatch> next, NextInEpoch());
  if (!next) {
    call_.reset();
    request_.mutable_epoch()->set_number(SaturatingAdd(epoch_->epoch, 1));
    JAGFEED_ASSIGN_OR_RETURN(next, NextInEpoch());
    if (!next) return NoStepsToRepeat();
  }
  if (--*steps_left_ == 0) {
    call_.reset();
    holds_.reset();
  }
  return next;
}

absl::StatusOr<std::optional<StepBatch>> BatchStream::NextInEpoch() {
  if (holds_ != nullptr) JAGFEED_RETURN_IF_ERROR(holds_->Renew());
  std::optional<StepBatch> next;
  JAGFEED_RETURN_IF_ERROR(WithServersErrors(
      best_, [&] { return WithCall([&] { return Read(next); }); }));
  if (!next) holds_.reset();
  if (next && request_.has_epoch()) {
    request_.mutable_epoch()->mutable_cursor()->set_position(next->end);
  }
  return next;
}

absl::StatusOr<Route> BatchStream::route() {
  JAGFEED_RETURN_IF_ERROR(WithCall(absl::OkStatus));
  return call_->route();
}

absl::Status BatchStream::WithCall(absl::FunctionRef<absl::Status()> use) {
  const auto explained = [this](const absl::Status& status) {
    return status.ok() ? status
                       : std::exchange(call_, nullptr)->Explain(status);
  };
  const Connection& connection = *view_->connection;
  if (call_ != nullptr) {
    absl::Status status = use();
    if (status.ok()) return status;
    const auto link = call_->link().shared_from_this();
    status = explained(status);
    if (!connection.NoteFailure(*link, status)) return status;
  }
  return view_->Retry(
      interrupt_,
      [&](const Link& link) {
        JAGFEED_RETURN_IF_ERROR(explained(Connect(link)));
        // A shard's error names its own dataset.
        if (absl::Status held = HoldShards(); !held.ok()) {
          call_.reset();
          return held;
        }
        return explained(use());
      },
      request_.has_epoch() ? connection.TurnOf(request_.epoch().plan())
                           : Turn());
}

void BatchStream::Poll() {
  if (call_ != nullptr) call_->Poll();
  if (holds_ != nullptr) holds_->Renew().IgnoreError();
}

void BatchStream::Finish() {
  Step none;
  call_->rows().NextStep(none).IgnoreError();
}

absl::Status BatchStream::Connect(const Link& link) {
  call_ = std::make_unique<RowsCall>(link, interrupt_, before_wait_);
  JAGFEED_RETURN_IF_ERROR(
      call_->Start(*view_, request_, best_, delivery_->gpu()));
  delivery_->Note(*call_);
  if (call_->rows().schema() != view_->schema) {
    return wire::MalformedReply("its fields are not the view's");
  }
  if (request_.has_epoch()) {
    const v1::Cursor& start = call_->rows().header().cursor();
    *request_.mutable_epoch()->mutable_cursor() = start;
    epoch_ = std::make_shared<Cursor>(wire::FromProto(start));
  }
  JAGFEED_ASSIGN_OR_RETURN(
      const CollateOptions options,
      wire::FromProto(request_.has_epoch() ? request_.epoch().collate()
                                           : request_.batch().collate()));
  JAGFEED_ASSIGN_OR_RETURN(layout_, ResolveLayout(view_->schema, options));
  return absl::OkStatus();
}

absl::Status BatchStream::HoldShards() {
  if (call_->shards() == nullptr || !request_.has_epoch())
    return absl::OkStatus();
  if (holds_ == nullptr) hold_id_ = RandomId();
  std::vector<v1::StreamRowsRequest> requests =
      call_->shards()->UseHold(hold_id_);
  if (holds_ != nullptr) return absl::OkStatus();
  auto holds = std::make_unique<ShardHolds>(
      *view_, std::move(requests),
      view_->connection->TurnOf(request_.epoch().plan()), interrupt_);
  JAGFEED_RETURN_IF_ERROR(holds->Take());
  holds_ = std::move(holds);
  return absl::OkStatus();
}

absl::Status BatchStream::Read(std::optional<StepBatch>& next) {
  Step step;
  JAGFEED_ASSIGN_OR_RETURN(const bool more, call_->rows().NextStep(step));
  if (!more) return absl::OkStatus();
  const int64_t end = step.end;
  JAGFEED_ASSIGN_OR_RETURN(
      Batch batch, delivery_->Collate(layout_, std::move(step), call_->rows()));
  const Usage usage = Usage::Of(batch);
  next = {std::move(batch), epoch_, end, usage};
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
