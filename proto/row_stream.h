// Both ends of the StreamRows call, whose format is in service.proto. It keeps
// padding off the wire, and packs small batches, or splits large ones, into
// messages of one size.

#ifndef JAGFEED_PROTO_ROW_STREAM_H_
#define JAGFEED_PROTO_ROW_STREAM_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/collate/run_list.h"
#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/view/field_reader.h"
#include "jagfeed/core/view/resolved_view.h"
#include "jagfeed/proto/byte_stream.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::wire {

// The version of the stream's layout that this build writes and reads. Any
// change to the layout needs a new one.
inline constexpr uint32_t kRowStreamVersion = 1;

// Returns FAILED_PRECONDITION unless the other end's version is that one. An
// end that gives 0 is from before there were versions, and has the first.
absl::Status CheckRowStreamVersion(uint32_t version);

// Works a message at a time, so it holds little more than one.
class RowEncoder {
 public:
  // Gives the id of a dataset's copy on the client's GPU, or nothing.
  using CopyFinder =
      absl::FunctionRef<std::string(const std::string& store_id)>;

  // `header` says what to omit and whether to share, and describes any slice.
  // The rest is filled in.
  RowEncoder(std::shared_ptr<const ResolvedView> view,
             std::unique_ptr<StepSource> steps, v1::RowsHeader header,
             bool with_fields, CopyFinder find_copy);

  // Makes a message of up to `bytes`. False at the end.
  absl::StatusOr<bool> Next(int64_t bytes, grpc::ByteBuffer& message);

  // Whose values are in the steps begun so far.
  int64_t rows() const { return rows_; }

 private:
  bool BeginStep();
  void BeginField();
  absl::Status WriteValues();

  const std::shared_ptr<const ResolvedView> view_;
  const std::unique_ptr<StepSource> steps_;
  v1::RowsHeader header_;
  std::vector<const FieldSource*> sources_;  // Of the values as they are sent.
  std::vector<RunWriter> runs_;  // For each field, if values are shared.
  ByteWriter out_;
  int64_t rows_ = 0;

  // How far the current step has got.
  Step step_;
  size_t next_field_ = 0;
  FieldReader values_;
  absl::Status failure_;
};

// Steps, and the rows of each.
class RowStream : public RowSource {
 public:
  virtual const v1::RowsHeader& header() const = 0;
  // Once they are converted.
  virtual const Schema& schema() const = 0;

  // Then read all of the step's fields. False at the end. If the stream omits
  // row ids, they are left 0.
  virtual absl::StatusOr<bool> NextStep(Step& step) = 0;
};

// Checks all that it reads: a bad reply is an error, never a crash.
class RowDecoder final : public RowStream {
 public:
  explicit RowDecoder(ByteReader::Receiver receive) : in_(std::move(receive)) {}

  // Call this first.
  absl::Status ReadHeader();
  const v1::RowsHeader& header() const override { return header_; }
  const Schema& schema() const override { return schema_; }
  const Schema& sent_schema() const { return sent_schema_; }

  // If values are shared, then this, with the header's regions for each field.
  // They must stay mapped for as long as rows are read.
  bool shared() const { return !header_.socket().empty(); }
  void set_regions(std::vector<std::vector<Region>> regions) {
    regions_ = std::move(regions);
  }

  absl::StatusOr<bool> NextStep(Step& step) override;
  absl::StatusOr<std::vector<int64_t>> Measure(int field, RowIds rows) override;
  absl::StatusOr<Cuts> FindCuts(int field, RowIds rows) override;
  absl::Status Read(int field, RowIds rows, ValueSink& sink) override;
  absl::StatusOr<const RunList*> Locate(int field) override;
  const Conversion& conversion(int field) const override {
    return conversions_[field];
  }

  // In place of Read, if values are not shared: the next of the field's bytes.
  absl::Status ReadPart(int64_t bytes, ValueSink& sink) {
    return in_.Read(bytes, sink);
  }

 private:
  absl::Status ReadWords(std::span<int64_t> words) {
    return in_.Read(std::as_writable_bytes(words));
  }

  ByteReader in_;
  v1::RowsHeader header_;
  Schema sent_schema_;
  std::vector<Conversion> conversions_;
  Schema schema_;
  std::vector<std::vector<Region>> regions_;

  // Of the field last measured.
  int64_t value_bytes_ = 0;
  RunList runs_;
  std::vector<int64_t> words_;
};

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_ROW_STREAM_H_
