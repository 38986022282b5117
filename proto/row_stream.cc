#include "jagfeed/proto/row_stream.h"

#include <algorithm>
#include <array>
#include <string>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::wire {

RowEncoder::RowEncoder(std::shared_ptr<const ResolvedView> view,
                       std::unique_ptr<StepSource> steps, v1::RowsHeader header,
                       bool with_fields)
    : view_(std::move(view)),
      steps_(std::move(steps)),
      header_(std::move(header)),
      out_(view_) {
  Schema sent = with_fields ? view_->schema() : Schema();
  for (int field = 0; field < std::ssize(sent); ++field) {
    const Pipeline& pipeline = view_->pipeline(field);
    const Conversion& conversion = pipeline.conversion();
    v1::Conversion& left = *header_.add_conversions();
    if (conversion.may_fail() ||
        SizeOf(conversion.output()) < SizeOf(conversion.input())) {
      sources_.push_back(pipeline.source().get());
      continue;
    }
    sources_.push_back(pipeline.unconverted().get());
    sent[field].dtype = conversion.input();
    for (const ValueStep& step : conversion.steps()) {
      *left.add_steps() = ToProto(step);
    }
  }
  *header_.mutable_fields() = ToProto(sent);
  header_.set_rows(view_->rows());
  const std::string bytes = header_.SerializeAsString();
  out_.Write(AsBytes(std::array<int64_t, 1>{std::ssize(bytes)}));
  out_.Write(AsBytes(bytes));
  next_field_ = sources_.size();
}

absl::StatusOr<bool> RowEncoder::Next(grpc::ByteBuffer& message) {
  while (out_.room() > 0) {
    if (!values_.done()) {
      JAGFEED_RETURN_IF_ERROR(InField(values_.ReadAbout(out_.room(), out_),
                                      view_->schema()[next_field_ - 1].name));
    } else if (next_field_ < sources_.size()) {
      BeginField();
    } else if (!BeginStep()) {
      break;
    }
  }
  return out_.Take(message);
}

bool RowEncoder::BeginStep() {
  if (!steps_->Next(step_)) return false;
  const int64_t rows = std::ssize(step_.row_ids);
  out_.Write(
      AsBytes(std::array{rows, step_.step_rows, step_.step_tokens, step_.end}));
  if (!header_.omits_row_ids()) out_.Write(AsBytes(step_.row_ids));
  if (!header_.omits_values() && !sources_.empty()) rows_ += rows;
  next_field_ = 0;
  return true;
}

void RowEncoder::BeginField() {
  FieldReader reader(*sources_[next_field_++], step_.row_ids);
  out_.Write(AsBytes(reader.extents()));
  if (!header_.omits_values()) values_ = std::move(reader);
}

absl::Status RowDecoder::ReadHeader() {
  int64_t size = 0;
  JAGFEED_RETURN_IF_ERROR(ReadWords({&size, 1}));
  if (size < 0 || size > kMaxMessageBytes) {
    return MalformedReply("its header has a bad size");
  }
  std::vector<std::byte> bytes(size);
  JAGFEED_RETURN_IF_ERROR(in_.Read(bytes));
  if (!header_.ParseFromArray(bytes.data(), static_cast<int>(size)) ||
      header_.conversions_size() != header_.fields_size()) {
    return MalformedReply("its header does not parse");
  }
  JAGFEED_ASSIGN_OR_RETURN(sent_schema_, FromProto(header_.fields()));
  schema_ = sent_schema_;
  for (int field = 0; field < std::ssize(schema_); ++field) {
    Conversion& conversion = conversions_.emplace_back(schema_[field].dtype);
    for (const v1::ValueStep& sent : header_.conversions(field).steps()) {
      JAGFEED_ASSIGN_OR_RETURN(const ValueStep step, FromProto(sent));
      JAGFEED_RETURN_IF_ERROR(conversion.Add(step));
    }
    schema_[field].dtype = conversion.output();
  }
  return schema_.empty() ? absl::OkStatus() : CheckSchema(schema_);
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
  if (!header_.omits_row_ids())
    JAGFEED_RETURN_IF_ERROR(ReadWords(step.row_ids));
  return true;
}

absl::StatusOr<std::vector<int64_t>> RowDecoder::Measure(int field,
                                                         RowIds rows) {
  const Field& sent = sent_schema_[field];
  const int axes = sent.shape.varying_axes();
  std::vector<int64_t> extents(rows.size() * axes);
  JAGFEED_RETURN_IF_ERROR(ReadWords(extents));
  if (axes == 1 && !extents.empty()) {  // The extremes speak for the rest.
    const auto [least, most] = std::ranges::minmax(extents);
    for (const int64_t extent : {least, most}) {
      JAGFEED_RETURN_IF_ERROR(
          CheckRowSize(sent.dtype, sent.shape.WithExtents(&extent)));
    }
  } else {
    for (size_t at = 0; at < extents.size(); at += axes) {
      JAGFEED_RETURN_IF_ERROR(
          CheckRowSize(sent.dtype, sent.shape.WithExtents(&extents[at])));
    }
  }
  value_bytes_ = ValueBytes(sent, std::ssize(rows), extents);
  return extents;
}

absl::Status RowDecoder::Read(int field, RowIds /*rows*/, ValueSink& sink) {
  if (conversions_[field].empty()) return in_.Read(value_bytes_, sink);
  ConvertingSink converting(conversions_[field], sink);
  JAGFEED_RETURN_IF_ERROR(in_.Read(value_bytes_, converting));
  return converting.Finish();
}

}  // namespace jagfeed::wire
