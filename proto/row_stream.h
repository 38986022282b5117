// Both ends of the StreamRows call, whose format is in service.proto. It keeps
// padding off the wire, and packs small batches, or splits large ones, into
// messages of one size.

#ifndef JAGFEED_PROTO_ROW_STREAM_H_
#define JAGFEED_PROTO_ROW_STREAM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/view/field_reader.h"
#include "jagfeed/core/view/resolved_view.h"
#include "jagfeed/proto/byte_stream.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::wire {

// Works a message at a time, so it holds little more than one.
class RowEncoder {
 public:
  // `header` says what to omit, and describes any slice. The rest is filled in.
  RowEncoder(std::shared_ptr<const ResolvedView> view,
             std::unique_ptr<StepSource> steps, v1::RowsHeader header,
             bool with_fields);

  // False at the end.
  absl::StatusOr<bool> Next(grpc::ByteBuffer& message);

  // Whose values are in the steps begun so far.
  int64_t rows() const { return rows_; }

 private:
  bool BeginStep();
  void BeginField();

  const std::shared_ptr<const ResolvedView> view_;
  const std::unique_ptr<StepSource> steps_;
  v1::RowsHeader header_;
  std::vector<const FieldSource*> sources_;  // Of the values as they are sent.
  ByteWriter out_;
  int64_t rows_ = 0;

  // How far the current step has got.
  Step step_;
  size_t next_field_ = 0;
  FieldReader values_;
  absl::Status failure_;
};

// Checks all that it reads: a bad reply is an error, never a crash.
class RowDecoder final : public RowSource {
 public:
  explicit RowDecoder(ByteReader::Receiver receive) : in_(std::move(receive)) {}

  // Call this first.
  absl::Status ReadHeader();
  const v1::RowsHeader& header() const { return header_; }
  // As Read gives them.
  const Schema& schema() const { return schema_; }

  // Then this, and read all of the step's fields. False at the end. If the
  // stream omits row ids, they are left 0.
  absl::StatusOr<bool> NextStep(Step& step);

  absl::StatusOr<std::vector<int64_t>> Measure(int field, RowIds rows) override;
  absl::StatusOr<Cuts> FindCuts(int field, RowIds rows) override;
  absl::Status Read(int field, RowIds rows, ValueSink& sink) override;

 private:
  absl::Status ReadWords(std::span<int64_t> words) {
    return in_.Read(std::as_writable_bytes(words));
  }

  ByteReader in_;
  v1::RowsHeader header_;
  Schema sent_schema_;
  std::vector<Conversion> conversions_;
  Schema schema_;
  int64_t value_bytes_ = 0;  // Of the field last measured.
};

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_ROW_STREAM_H_
