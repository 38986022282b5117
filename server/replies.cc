#include "jagfeed/server/replies.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/proto/column_pieces.h"
#include "jagfeed/proto/row_stream.h"

namespace jagfeed::server {
namespace {

class RowsReply final : public Reply {
 public:
  explicit RowsReply(Reading reading)
      : encoder_(std::move(reading.view), std::move(reading.steps)) {}

  absl::StatusOr<bool> Next(grpc::ByteBuffer& message) override {
    return encoder_.Next(message);
  }
  int64_t rows() const override { return encoder_.rows(); }

 private:
  wire::RowEncoder encoder_;
};

class BatchesReply final : public Reply {
 public:
  BatchesReply(Reading reading, bool one_row)
      : reading_(std::move(reading)), one_row_(one_row) {}

  absl::StatusOr<bool> Next(grpc::ByteBuffer& message) override {
    // Every response that holds a Batch has the same encoding as this one.
    v1::StreamBatchesResponse response;
    v1::Batch& part = *response.mutable_batch();
    if (columns_.done()) {
      Step step;
      if (!reading_.steps->Next(step)) return false;
      JAGFEED_RETURN_IF_ERROR(BeginBatch(std::move(step), part));
    }
    const int64_t ids = std::min(std::ssize(unsent_ids_),
                                 wire::kMessageBytes / wire::kMaxVarintBytes);
    wire::Append(unsent_ids_.first(ids), *part.mutable_row_ids());
    unsent_ids_ = unsent_ids_.subspan(ids);
    if (unsent_ids_.empty()) {
      columns_.Fill(wire::kMessageBytes, *part.mutable_columns());
    }
    part.set_continued(!columns_.done());
    if (columns_.done()) batch_ = {};
    message = wire::Serialize(response);
    return true;
  }

  int64_t rows() const override { return rows_; }

 private:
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
    unsent_ids_ = batch_.row_ids;
    for (const BatchField& field : batch_.fields) {
      const Shape& shape = field.values.shape;
      columns_.Add({.field = field.layout->field.name,
                    .dtype = field.values.dtype,
                    .shape = one_row_ ? shape.WithoutFirstAxis() : shape,
                    .extents = field.extents,
                    .values = field.values.buffer.span()});
    }
    return absl::OkStatus();
  }

  const Reading reading_;
  const bool one_row_;
  int64_t rows_ = 0;

  Batch batch_;  // The rest refers to this.
  std::span<const int64_t> unsent_ids_;
  wire::ColumnSplitter columns_;
};

}  // namespace

std::unique_ptr<Reply> ReplyWithRows(Reading reading) {
  return std::make_unique<RowsReply>(std::move(reading));
}

std::unique_ptr<Reply> ReplyWithBatches(Reading reading) {
  return std::make_unique<BatchesReply>(std::move(reading), /*one_row=*/false);
}

std::unique_ptr<Reply> ReplyWithOneRow(Reading reading) {
  return std::make_unique<BatchesReply>(std::move(reading), /*one_row=*/true);
}

}  // namespace jagfeed::server
