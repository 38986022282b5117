#include <algorithm>
#include <utility>
#include <vector>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/proto/column_pieces.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/reading.h"
#include "jagfeed/server/replies.h"

namespace jagfeed::server {
namespace {

class BatchesReply final : public Reply {
 public:
  BatchesReply(Reading reading, bool one_row)
      : reading_(std::move(reading)), one_row_(one_row) {}

  absl::StatusOr<bool> Next(int64_t bytes, grpc::ByteBuffer& message) override {
    // Every response that holds a Batch has the same encoding as this one.
    v1::StreamBatchesResponse response;
    v1::Batch& part = *response.mutable_batch();
    if (done()) {
      Step step;
      if (!reading_.steps->Next(step)) return false;
      JAGFEED_RETURN_IF_ERROR(BeginBatch(std::move(step), part));
    }
    const int64_t ids =
        std::min(std::ssize(unsent_ids_), bytes / wire::kMaxVarintBytes);
    wire::Append(unsent_ids_.first(ids), *part.mutable_row_ids());
    unsent_ids_ = unsent_ids_.subspan(ids);
    if (unsent_ids_.empty()) {
      columns_.Fill(bytes, *part.mutable_columns());
      segments_.Fill(bytes / 2, *part.mutable_cu_seqlens());
    }
    part.set_continued(!done());
    if (done()) batch_ = {};
    message = wire::Serialize(response);
    return true;
  }

  int64_t rows() const override { return rows_; }
  Usage TakeUsage() override { return std::exchange(usage_, {}); }

 private:
  bool done() const { return columns_.done() && segments_.done(); }

  absl::Status BeginBatch(Step step, v1::Batch& part) {
    part.set_step_rows(step.step_rows);
    part.set_step_tokens(step.step_tokens);
    if (reading_.start) {
      *part.mutable_cursor() = wire::ToProto(*reading_.start);
      part.mutable_cursor()->set_position(step.end);
    }
    JAGFEED_ASSIGN_OR_RETURN(
        batch_, Collate(reading_.layout, std::move(step), *reading_.view));
    rows_ += std::ssize(batch_.row_ids);
    if (reading_.start) usage_ += Usage::Of(batch_);
    unsent_ids_ = batch_.row_ids;
    bounds_.clear();
    for (int index = 0; index < std::ssize(batch_.fields); ++index) {
      const BatchField& field = batch_.fields[index];
      const Shape& shape = field.values.shape;
      columns_.Add({.field = field.layout->field.name,
                    .dtype = field.values.dtype,
                    .shape = one_row_ ? shape.WithoutFirstAxis() : shape,
                    .extents = field.extents,
                    .values = field.values.buffer.span()});
      if (field.layout->Is(Layout::kPacked) ||
          reading_.view->source(index).has_cuts()) {
        JAGFEED_ASSIGN_OR_RETURN(const Tensor bounds, field.CuSeqlens());
        bounds_.push_back(bounds);
        segments_.Add({field.layout->field.name,
                       bounds.dtype,
                       bounds.shape,
                       {},
                       bounds.buffer.span()});
      }
    }
    return absl::OkStatus();
  }

  const Reading reading_;
  const bool one_row_;
  int64_t rows_ = 0;
  Usage usage_;

  Batch batch_;
  std::vector<Tensor> bounds_;
  // These refer to the two above.
  std::span<const int64_t> unsent_ids_;
  wire::ColumnSplitter columns_;
  wire::ColumnSplitter segments_;
};

}  // namespace

OpenedReply OpenReply(Engine& engine, const v1::GetRequest& request) {
  v1::GetBatchRequest batch;
  *batch.mutable_view() = request.view();
  batch.add_rows(request.row());
  JAGFEED_ASSIGN_OR_RETURN(Reading reading,
                           ResolveBatch(engine.resolver, batch));
  return std::make_unique<BatchesReply>(std::move(reading), /*one_row=*/true);
}

OpenedReply OpenReply(Engine& engine, const v1::GetBatchRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(Reading reading,
                           ResolveBatch(engine.resolver, request));
  return std::make_unique<BatchesReply>(std::move(reading), /*one_row=*/false);
}

OpenedReply OpenReply(Engine& engine, const v1::StreamBatchesRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(Reading reading,
                           ResolveEpoch(engine.planner, request.epoch()));
  return std::make_unique<BatchesReply>(std::move(reading), /*one_row=*/false);
}

}  // namespace jagfeed::server
