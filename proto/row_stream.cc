#include "jagfeed/proto/row_stream.h"

#include <algorithm>
#include <array>
#include <string>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::wire {

RowEncoder::RowEncoder(std::shared_ptr<const ResolvedView> view,
                       std::unique_ptr<StepSource> steps)
    : view_(std::move(view)),
      steps_(std::move(steps)),
      out_(view_),
      field_(static_cast<int>(view_->schema().size())) {
  v1::RowsHeader header;
  *header.mutable_fields() = ToProto(view_->schema());
  const std::string bytes = header.SerializeAsString();
  out_.Write(AsBytes(std::array<int64_t, 1>{std::ssize(bytes)}));
  out_.Write(AsBytes(bytes));
}

absl::StatusOr<bool> RowEncoder::Next(grpc::ByteBuffer& message) {
  while (out_.room() > 0) {
    if (field_ == std::ssize(view_->schema()) && !BeginStep()) break;
    const std::string& name = view_->schema()[field_].name;
    JAGFEED_RETURN_IF_ERROR(InField(ContinueField(), name));
  }
  return out_.Take(message);
}

bool RowEncoder::BeginStep() {
  if (!steps_->Next(step_)) return false;
  const int64_t rows = std::ssize(step_.row_ids);
  out_.Write(
      AsBytes(std::array{rows, step_.step_rows, step_.step_tokens, step_.end}));
  out_.Write(AsBytes(step_.row_ids));
  rows_ += rows;
  field_ = 0;
  return true;
}

absl::Status RowEncoder::ContinueField() {
  const std::span<const int64_t> row_ids = step_.row_ids;
  if (row_ == 0) {
    extents_ = view_->Measure(field_, row_ids);
    out_.Write(AsBytes(extents_));
  }
  const Field& field = view_->schema()[field_];
  const int axes = field.shape.varying_axes();
  const int64_t cell_bytes = field.cell_bytes();
  const int64_t first = row_;
  for (int64_t room = std::max<int64_t>(out_.room(), 1);
       room > 0 && row_ < std::ssize(row_ids); ++row_) {
    room -=
        cell_bytes * CellCount(std::span(extents_).subspan(row_ * axes, axes));
  }
  JAGFEED_RETURN_IF_ERROR(
      view_->source(field_).Read(row_ids.subspan(first, row_ - first), out_));
  if (row_ == std::ssize(row_ids)) {
    ++field_;
    row_ = 0;
  }
  return absl::OkStatus();
}

absl::Status RowDecoder::ReadHeader() {
  int64_t size = 0;
  JAGFEED_RETURN_IF_ERROR(ReadWords({&size, 1}));
  if (size < 0 || size > kMaxMessageBytes) {
    return MalformedReply("its header has a bad size");
  }
  std::vector<std::byte> bytes(size);
  JAGFEED_RETURN_IF_ERROR(in_.Read(bytes));
  v1::RowsHeader header;
  if (!header.ParseFromArray(bytes.data(), static_cast<int>(size))) {
    return MalformedReply("its header does not parse");
  }
  JAGFEED_ASSIGN_OR_RETURN(schema_, FromProto(header.fields()));
  return CheckSchema(schema_);
}

absl::StatusOr<bool> RowDecoder::NextStep(Step& step) {
  JAGFEED_ASSIGN_OR_RETURN(const bool ended, in_.AtEnd());
  if (ended) return false;
  std::array<int64_t, 4> words = {};
  JAGFEED_RETURN_IF_ERROR(ReadWords(words));
  const auto [rows, step_rows, step_tokens, end] = words;
  if (rows < 0 || rows > kMaxBatchRows) {
    return MalformedReply("a step has a bad row count");
  }
  step.row_ids.resize(rows);
  step.step_rows = step_rows;
  step.step_tokens = step_tokens;
  step.end = end;
  JAGFEED_RETURN_IF_ERROR(ReadWords(step.row_ids));
  return true;
}

absl::StatusOr<std::vector<int64_t>> RowDecoder::Measure(
    int index, std::span<const int64_t> row_ids) {
  const Field& field = schema_[index];
  const int axes = field.shape.varying_axes();
  std::vector<int64_t> extents(row_ids.size() * axes);
  JAGFEED_RETURN_IF_ERROR(ReadWords(extents));
  if (axes == 1 && !extents.empty()) {  // The extremes speak for the rest.
    const auto [least, most] = std::ranges::minmax(extents);
    for (const int64_t extent : {least, most}) {
      JAGFEED_RETURN_IF_ERROR(
          CheckRowSize(field.dtype, field.shape.WithExtents(&extent)));
    }
  } else {
    for (size_t at = 0; at < extents.size(); at += axes) {
      JAGFEED_RETURN_IF_ERROR(
          CheckRowSize(field.dtype, field.shape.WithExtents(&extents[at])));
    }
  }
  value_bytes_ = ValueBytes(field, std::ssize(row_ids), extents);
  return extents;
}

absl::Status RowDecoder::Read(int /*field*/,
                              std::span<const int64_t> /*row_ids*/,
                              ValueSink& sink) {
  return in_.Read(value_bytes_, sink);
}

}  // namespace jagfeed::wire
