#include "jagfeed/proto/row_stream.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>

#include "jagfeed/core/base/extremes.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::wire {

namespace {

// Names the regions that a source reads in `coding`, and returns them.
std::vector<Region> ListRegions(const FieldSource& source,
                                RowEncoder::CopyFinder find_copy,
                                v1::FieldCoding& coding) {
  std::vector<Origin> origins;
  source.FindOrigins(origins);
  std::map<const std::byte*, const Origin*> longest;  // For each mapping.
  for (const Origin& origin : origins) {
    if (origin.values.empty()) continue;
    const Origin*& kept = longest[origin.values.data()];
    if (kept == nullptr || kept->values.size() < origin.values.size())
      kept = &origin;
  }
  std::vector<Region> regions;
  for (const auto& [address, origin] : longest) {
    regions.push_back({origin->values});
    v1::Region& named = *coding.add_regions();
    named.set_store_id(origin->store_id);
    named.set_field(origin->field);
    named.set_bytes(std::ssize(origin->values));
    named.set_gpu_copy(find_copy(origin->store_id));
  }
  return regions;
}

// The count is only a claim, so memory is taken as the items really come.
template <typename T>
absl::Status ReadList(ByteReader& in, int64_t count, std::vector<T>& items) {
  constexpr int64_t kMostAhead = 1 << 14;
  for (items.clear(); std::ssize(items) < count;) {
    const int64_t more = std::min(count - std::ssize(items), kMostAhead);
    items.resize(items.size() + more);
    JAGFEED_RETURN_IF_ERROR(
        in.Read(std::as_writable_bytes(std::span(items).last(more))));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRowStreamVersion(uint32_t version) {
  if (std::max(version, 1U) == kRowStreamVersion) return absl::OkStatus();
  return FailedPrecondition("the server and the SDK have versions ",
                            std::min(version, kRowStreamVersion), " and ",
                            std::max(version, kRowStreamVersion),
                            " of the row stream; upgrade the older of the two");
}

RowEncoder::RowEncoder(std::shared_ptr<const ResolvedView> view,
                       std::unique_ptr<StepSource> steps, v1::RowsHeader header,
                       bool with_fields, CopyFinder find_copy)
    : view_(std::move(view)),
      steps_(std::move(steps)),
      header_(std::move(header)),
      out_(view_) {
  Schema sent = with_fields ? view_->schema() : Schema();
  for (int field = 0; field < std::ssize(sent); ++field) {
    const Pipeline& pipeline = view_->pipeline(field);
    const Conversion& conversion = pipeline.conversion();
    v1::FieldCoding& coding = *header_.add_codings();
    // Only batches have segments, and they are all that has row ids too.
    coding.set_has_cuts(pipeline.source()->has_cuts() &&
                        !header_.omits_row_ids());
    if (!header_.socket().empty()) {
      runs_.emplace_back(
          ListRegions(*pipeline.unconverted(), find_copy, coding));
    } else if (conversion.may_fail() ||
               SizeOf(conversion.output()) < SizeOf(conversion.input())) {
      sources_.push_back(pipeline.source().get());
      continue;
    }
    sources_.push_back(pipeline.unconverted().get());
    sent[field].dtype = conversion.input();
    for (const ValueStep& step : conversion.steps()) {
      *coding.add_steps() = ToProto(step);
    }
  }
  *header_.mutable_fields() = ToProto(sent);
  header_.set_rows(view_->rows());
  header_.set_version(kRowStreamVersion);
  const std::string bytes = header_.SerializeAsString();
  out_.Write(AsBytes(std::array<int64_t, 1>{std::ssize(bytes)}));
  out_.Write(AsBytes(bytes));
  next_field_ = sources_.size();
}

absl::StatusOr<bool> RowEncoder::Next(int64_t bytes,
                                      grpc::ByteBuffer& message) {
  out_.set_message_bytes(bytes);
  while (out_.room() > 0 && failure_.ok()) {
    if (!values_.done()) {
      failure_ = WriteValues();
    } else if (next_field_ < sources_.size()) {
      BeginField();
    } else if (!BeginStep()) {
      break;
    }
  }
  // The steps before a failure are still sent.
  JAGFEED_ASSIGN_OR_RETURN(const bool taken, out_.Take(message));
  if (!taken) JAGFEED_RETURN_IF_ERROR(failure_);
  return taken;
}

bool RowEncoder::BeginStep() {
  if (!steps_->Next(step_)) return false;
  const int64_t rows = std::ssize(step_.row_ids);
  out_.Write(AsBytes(std::array{rows, step_.step_rows, step_.step_tokens,
                                step_.end, step_.least_packs}));
  if (!header_.omits_row_ids()) out_.Write(AsBytes(step_.row_ids));
  if (!header_.omits_values() && !sources_.empty()) rows_ += rows;
  next_field_ = 0;
  return true;
}

void RowEncoder::BeginField() {
  const size_t field = next_field_++;
  FieldReader reader(*sources_[field], step_.row_ids);
  out_.Write(AsBytes(reader.extents()));
  if (header_.codings(field).has_cuts()) {
    const Cuts cuts = sources_[field]->FindCuts(step_.row_ids);
    for (int64_t row = 0; row < std::ssize(step_.row_ids); ++row) {
      out_.Write(AsBytes(std::array{std::ssize(cuts.Of(row))}));
      out_.Write(AsBytes(cuts.Of(row)));
    }
  }
  if (!header_.omits_values()) values_ = std::move(reader);
}

absl::Status RowEncoder::WriteValues() {
  const size_t field = next_field_ - 1;
  absl::Status status;
  if (runs_.empty()) {
    status = values_.Next(out_.room()).Read(out_);
  } else {
    status = values_.Next(kMessageBytes).Read(runs_[field]);
    if (status.ok()) runs_[field].Flush(out_);
  }
  return InField(status, view_->schema()[field].name);
}

absl::Status RowDecoder::ReadHeader() {
  int64_t size = 0;
  JAGFEED_RETURN_IF_ERROR(ReadWords({&size, 1}));
  if (size < 0 || size > kMaxMessageBytes) {
    return MalformedReply("its header has a bad size");
  }
  std::vector<std::byte> bytes;
  JAGFEED_RETURN_IF_ERROR(ReadList(in_, size, bytes));
  if (!header_.ParseFromArray(bytes.data(), static_cast<int>(size)) ||
      header_.codings_size() != header_.fields_size()) {
    return MalformedReply("its header does not parse");
  }
  JAGFEED_RETURN_IF_ERROR(CheckRowStreamVersion(header_.version()));
  JAGFEED_ASSIGN_OR_RETURN(sent_schema_, FromProto(header_.fields()));
  schema_ = sent_schema_;
  for (int field = 0; field < std::ssize(schema_); ++field) {
    Conversion& conversion = conversions_.emplace_back(schema_[field].dtype);
    for (const v1::ValueStep& sent : header_.codings(field).steps()) {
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
  std::array<int64_t, 5> words = {};
  JAGFEED_RETURN_IF_ERROR(ReadWords(words));
  const auto [rows, step_rows, step_tokens, end, least_packs] = words;
  if (rows < 0 || std::max(rows, least_packs) > kMaxBatchRows) {
    return MalformedReply("a step has a bad row count");
  }
  step.step_rows = step_rows;
  step.step_tokens = step_tokens;
  step.end = end;
  step.least_packs = least_packs;
  if (header_.omits_row_ids()) {
    step.row_ids.resize(rows);
  } else {
    JAGFEED_RETURN_IF_ERROR(ReadList(in_, rows, step.row_ids));
  }
  return true;
}

absl::StatusOr<std::vector<int64_t>> RowDecoder::Measure(int field,
                                                         RowIds rows) {
  const Field& sent = sent_schema_[field];
  const int axes = sent.shape.varying_axes();
  std::vector<int64_t> extents;
  JAGFEED_RETURN_IF_ERROR(ReadList(in_, std::ssize(rows) * axes, extents));
  if (axes == 1 && !extents.empty()) {  // The extremes speak for the rest.
    const auto [least, most] = ExtremesOf(extents);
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

absl::StatusOr<Cuts> RowDecoder::FindCuts(int field, RowIds rows) {
  Cuts cuts;
  if (!header_.codings(field).has_cuts()) return cuts;
  for (size_t row = 0; row < rows.size(); ++row, cuts.EndRow()) {
    int64_t count = 0;
    JAGFEED_RETURN_IF_ERROR(ReadWords({&count, 1}));
    for (int64_t place = 0; count > 0; --count) {
      JAGFEED_RETURN_IF_ERROR(ReadWords({&place, 1}));
      cuts.Add(place);
    }
  }
  return cuts;
}

absl::Status RowDecoder::Read(int field, RowIds /*rows*/, ValueSink& sink) {
  JAGFEED_ASSIGN_OR_RETURN(const RunList* runs, Locate(field));
  return runs != nullptr ? runs->Play(0, value_bytes_, sink)
                         : in_.Read(value_bytes_, sink);
}

absl::StatusOr<const RunList*> RowDecoder::Locate(int field) {
  if (!shared()) return nullptr;
  if (field >= std::ssize(regions_))
    return MalformedReply("it shares values unasked");
  runs_.Reset(regions_[field], SizeOf(sent_schema_[field].dtype), value_bytes_);
  while (runs_.missing() > 0) {
    std::array<int64_t, 2> sizes = {};
    JAGFEED_RETURN_IF_ERROR(ReadWords(sizes));
    const auto [words, literal_bytes] = sizes;
    if (words < 1 || literal_bytes < 0 || literal_bytes > runs_.missing()) {
      return MalformedReply("a block of runs has a bad size");
    }
    JAGFEED_RETURN_IF_ERROR(ReadList(in_, words, words_));
    Buffer literals;
    if (literal_bytes > 0) {
      JAGFEED_ASSIGN_OR_RETURN(literals, Buffer::Allocate(literal_bytes));
      JAGFEED_RETURN_IF_ERROR(in_.Read(literals.span()));
    }
    if (!runs_.Add(words_, literals))
      return MalformedReply("a run is out of bounds");
  }
  return &runs_;
}

}  // namespace jagfeed::wire
