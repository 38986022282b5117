// A reply to StreamRows, as a client decodes and collates it.

#include <algorithm>
#include <array>
#include <utility>

#include "fuzz/fuzzer.h"
#include "fuzz/sample.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/proto/row_stream.h"

namespace jagfeed {
namespace {

// An input is a byte that picks one of these, and then the stream's data.
const std::array<CollateOptions, 4>& Layouts() {
  static const auto* const layouts = new std::array<CollateOptions, 4>{
      {{},
       {.padding = {.multiple_of = 4, .side = PadSide::kLeft}},
       {.layout = Layout::kRagged},
       {.layout = Layout::kPacked, .pack_length = 8}}};
  return *layouts;
}

std::string Encode(char layout, const ResolvedView& rows, bool shared) {
  const auto view = std::make_shared<ResolvedView>(rows);
  v1::RowsHeader header;
  if (shared) header.set_socket("shared");
  wire::RowEncoder encoder(view, PlanScan(view), header, /*with_fields=*/true,
                           [](const std::string&) { return std::string(); });
  std::string input = {layout};
  for (grpc::ByteBuffer message;
       Must(encoder.Next(wire::kMessageBytes, message));) {
    v1::StreamRowsResponse response;
    Must(wire::Parse(message, response));
    input += response.data();
  }
  return input;
}

// Each region gets a block of its exact size, so that ASan sees any overrun.
absl::Status MapRegions(wire::RowDecoder& decoder,
                        std::vector<std::vector<std::byte>>& blocks) {
  std::vector<std::vector<Region>> fields;
  for (const v1::FieldCoding& coding : decoder.header().codings()) {
    std::vector<Region>& regions = fields.emplace_back();
    for (const v1::Region& region : coding.regions()) {
      if (region.bytes() < 0 || region.bytes() > 4096)
        return OutOfRange("no file is that long");
      regions.push_back({blocks.emplace_back(region.bytes())});
    }
  }
  decoder.set_regions(std::move(fields));
  return absl::OkStatus();
}

absl::Status Decode(const CollateOptions& options, absl::string_view data) {
  // Short messages, so that words and rows straddle them.
  wire::RowDecoder decoder([&data](grpc::ByteBuffer& message) {
    if (data.empty()) return false;
    v1::StreamRowsResponse response;
    response.set_data(std::string(data.substr(0, 131)));
    data.remove_prefix(response.data().size());
    message = wire::Serialize(response);
    return true;
  });
  JAGFEED_RETURN_IF_ERROR(decoder.ReadHeader());
  std::vector<std::vector<std::byte>> blocks;
  if (decoder.shared()) JAGFEED_RETURN_IF_ERROR(MapRegions(decoder, blocks));
  // The SDK collates only the fields of a view, which has at least one.
  JAGFEED_RETURN_IF_ERROR(CheckSchema(decoder.schema()));
  JAGFEED_ASSIGN_OR_RETURN(const BatchLayout layout,
                           ResolveLayout(decoder.schema(), options));
  while (true) {
    Step step;
    JAGFEED_ASSIGN_OR_RETURN(const bool more, decoder.NextStep(step));
    if (!more) return absl::OkStatus();
    if (std::max(std::ssize(step.row_ids), step.least_packs) > 4096)
      return OutOfRange("millions of empty rows are valid, and only slow");
    JAGFEED_ASSIGN_OR_RETURN(const Batch batch,
                             Collate(layout, std::move(step), decoder));
    for (const BatchField& field : batch.fields) {
      field.Lengths().IgnoreError();
      field.Shapes().IgnoreError();
      for (int mark = 0; mark < kMarks; ++mark)
        field.Make(static_cast<Mark>(mark)).IgnoreError();
    }
  }
}

}  // namespace

std::vector<std::string> Seeds() {
  const auto store = Must(
      Store::Create(*NewMemoryVolume(1 << 20), "test", SampleManifest(), {}));
  PushSample(*store, "");
  const ResolvedView all(*store->snapshot());
  const ResolvedView tokens = Must(all.Apply(FieldsOp{{"x"}}));
  const ResolvedView joined = Must(tokens.Apply(WindowsOp{4, 1}));
  const ResolvedView changed =
      Must(tokens.Apply(TransformOp{{{"x", Col("x")[{Index::Range({}, {}, -2)}]
                                               .Append({2})
                                               .Cast(DType::kInt64)
                                               .Shift(1)}}}));
  std::vector<std::string> seeds;
  for (const bool shared : {false, true}) {
    seeds.insert(seeds.end(),
                 {Encode(0, all, shared), Encode(1, changed, shared),
                  Encode(2, joined, shared), Encode(3, joined, shared)});
  }
  return seeds;
}

bool Fuzz(absl::string_view input) {
  if (input.empty()) return false;
  const google::protobuf::LogSilencer quiet;
  const size_t layout = static_cast<uint8_t>(input[0]) % Layouts().size();
  return Decode(Layouts()[layout], input.substr(1)).ok();
}

}  // namespace jagfeed
