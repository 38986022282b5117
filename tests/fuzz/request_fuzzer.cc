// Requests to read and to push, as the server handles them.

#include <algorithm>
#include <array>
#include <memory>
#include <type_traits>

#include "fuzz/fuzzer.h"
#include "fuzz/sample.h"
#include "google/protobuf/text_format.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/proto/column_pieces.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/replies.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace jagfeed {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct Served {
  static const Served& Get() {
    static const auto* const served = new Served();
    return *served;
  }

  Served() {
    const auto store = Must(catalog->Create("d", {SampleManifest()}));
    for (int i = 0; i < 3; ++i) PushSample(*store, "");
    Must(store->Seal());
  }

  std::unique_ptr<server::Catalog> catalog =
      Must(server::Catalog::Open(NewMemoryVolume(1 << 20)));
  std::unique_ptr<server::HandOver> hand_over =
      Must(server::HandOver::Start(*catalog, ""));
};

template <typename Request>
absl::Status Read(const Message& message) {
  // A cache of its own, so that no input depends on an earlier one.
  server::Engine engine(*Served::Get().catalog);
  const auto& request = static_cast<const Request&>(message);
  server::OpenedReply reply;
  if constexpr (std::is_same_v<Request, v1::StreamRowsRequest>) {
    reply = OpenReply(engine, request, *Served::Get().hand_over);
  } else {
    reply = OpenReply(engine, request);
  }
  JAGFEED_RETURN_IF_ERROR(reply.status());
  // A valid reply may be all but endless.
  for (size_t left = 16, bytes = 0; left > 0 && bytes < 100'000; --left) {
    grpc::ByteBuffer part;
    JAGFEED_ASSIGN_OR_RETURN(const bool more,
                             (*reply)->Next(wire::kLeastMessageBytes, part));
    if (!more) break;
    bytes += part.Length();
  }
  return absl::OkStatus();
}

absl::Status Push(const Message& message) {
  const auto store =
      Must(Store::Create(*NewMemoryVolume(1 << 16), "d", SampleManifest(), {}));
  const auto& request = static_cast<const v1::PushRequest&>(message);
  const auto commit = store->Push(request.push_id(), [&](Appender& appender) {
    for (const v1::Column& column : request.columns()) {
      JAGFEED_ASSIGN_OR_RETURN(const ColumnPiece piece,
                               wire::FromProto(column));
      JAGFEED_RETURN_IF_ERROR(appender.Add(piece));
    }
    return absl::OkStatus();
  });
  Require(store->snapshot()->rows == (commit.ok() ? commit->end_row : 0),
          "a push is whole or absent");
  PushSample(*store, "");  // Whatever happened, the files are still in step.
  return commit.status();
}

// An input is a byte that picks one of these, and then its request.
struct Method {
  const Message* prototype;
  absl::Status (*handle)(const Message&);
};
template <typename Request>
Method Reader() {
  return {&Request::default_instance(), Read<Request>};
}
enum MethodId : uint8_t {
  kRows,
  kBatches,
  kBatch,
  kGet,
  kShuffle,
  kSlice,
  kShape,
  kPush,
  kMethods
};
Method MethodOf(uint8_t id) {
  return std::array<Method, kMethods>{
      Reader<v1::StreamRowsRequest>(),
      Reader<v1::StreamBatchesRequest>(),
      Reader<v1::GetBatchRequest>(),
      Reader<v1::GetRequest>(),
      Reader<v1::ShuffleRequest>(),
      Reader<v1::SliceRequest>(),
      Reader<v1::ShapeRequest>(),
      {&v1::PushRequest::default_instance(), Push}}[id % kMethods];
}

// Null if the input does not parse.
std::unique_ptr<Message> Parse(absl::string_view input) {
  if (input.empty()) return nullptr;
  const google::protobuf::LogSilencer quiet;
  std::unique_ptr<Message> request(MethodOf(input[0]).prototype->New());
  if (!request->ParseFromString(std::string(input.substr(1)))) return nullptr;
  return request;
}

std::string Seed(MethodId id, const std::string& text) {
  const std::unique_ptr<Message> request(MethodOf(id).prototype->New());
  Require(google::protobuf::TextFormat::ParseFromString(text, request.get()),
          "a seed parses");
  return static_cast<char>(id) + request->SerializeAsString();
}

void ListMessages(Message& message, std::vector<Message*>& all) {
  all.push_back(&message);
  const auto& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) {
      ListMessages(*access.MutableMessage(&message, field), all);
      continue;
    }
    for (int i = 0; i < access.FieldSize(message, field); ++i)
      ListMessages(*access.MutableRepeatedMessage(&message, field, i), all);
  }
}

// A pass over billions of rows is valid, and would look like a hang.
bool ClaimsManyRows(Message& request) {
  std::vector<Message*> parts;
  ListMessages(request, parts);
  return std::ranges::any_of(parts, [](const Message* part) {
    const auto* mix = dynamic_cast<const v1::Mix*>(part);
    const auto* outline = dynamic_cast<const v1::Outline*>(part);
    const int64_t rows = mix != nullptr       ? mix->rows()
                         : outline != nullptr ? outline->rows()
                                              : 0;
    return rows > 4096 && rows <= kMaxViewRows;
  });
}

// A value for the field, in protobuf's text format.
std::string RandomValue(const FieldDescriptor& field, Random& random) {
  const auto pick = [&random](std::vector<const char*> choices) {
    return choices[random.Bits() % choices.size()];
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE: return "{}";
    case FieldDescriptor::CPPTYPE_BOOL: return pick({"true", "false"});
    case FieldDescriptor::CPPTYPE_STRING:
      return pick({"''", "'d'", "'x'", "'y'", "'z'", "'::-1'", "'0,None'"});
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return pick({"0", "0.5", "-1", "3", "1e-320", "1e308", "inf", "nan"});
    case FieldDescriptor::CPPTYPE_ENUM:
      return absl::StrCat(random.Between(0, field.enum_type()->value_count()));
    default:
      if (random.Between(0, 2) > 0) return absl::StrCat(random.Between(-2, 12));
      return pick({"2147483647", "4294967296", "281474976710656",
                   "4611686018427387904", "9223372036854775807",
                   "-9223372036854775808"});
  }
}

// Changes one field, or grafts on a part of `donor`.
void Mutate(Message& request, Message& donor, Random& random) {
  std::vector<Message*> parts;
  ListMessages(request, parts);
  Message& part = *parts[random.Bits() % parts.size()];
  const auto& type = *part.GetDescriptor();
  if (type.field_count() == 0 || random.Between(0, 3) == 0) {
    parts.clear();
    ListMessages(donor, parts);
    std::erase_if(parts,
                  [&](Message* m) { return m->GetDescriptor() != &type; });
    if (!parts.empty()) part.MergeFrom(*parts[random.Bits() % parts.size()]);
    return;
  }
  const FieldDescriptor* field = type.field(random.Bits() % type.field_count());
  const auto& access = *part.GetReflection();
  const int size = field->is_repeated() ? access.FieldSize(part, field) : 0;
  if (random.Between(0, 7) == 0) return access.ClearField(&part, field);
  google::protobuf::TextFormat::ParseFieldValueFromString(
      RandomValue(*field, random), field, &part);
  if (size > 0 && !field->is_map() && access.FieldSize(part, field) > size &&
      random.Between(0, 2) > 0) {  // In place of an element, not after them.
    access.SwapElements(&part, field, random.Bits() % size, size);
    access.RemoveLast(&part, field);
  }
}

}  // namespace

std::vector<std::string> Seeds() {
  const std::string tokens =
      "dataset: 'd' operations { fields { names: 'x' } }";
  const std::string x = "operands { column: 'x' }";
  const auto transform = [](const std::string& expression) {
    return "view { dataset: 'd' operations { transform { fields { name: 'x' "
           "value { " +
           expression + " } } } } }";
  };
  return {
      Seed(kRows,
           "epoch { view { dataset: 'd' operations { shuffle { seed: 1 } } }"
           "plan { max_tokens: 12 length_fields: 'x' bucket: true "
           "shuffle: true rank: 1 world_size: 2 } number: 1 }"),
      Seed(kRows, "sharing {} batch { rows: [3, 0] " +
                      transform(x + "affix { prefix { int_value: 1 } }") + "}"),
      Seed(kRows, "row_ids { dataset: 'd' operations { filter { operands { " +
                      x +
                      "length {} } operands { constant { int_value: 2 } }"
                      "compare: COMPARISON_LESS } } }"),
      Seed(kRows,
           "shard { part { dataset: 'd' } first_row_id: 5 row_ids: [6, 5, 7] "
           "step_sizes: [1, 2] operations { fields { names: 'x' } } }"),
      Seed(kRows,
           "plan_only: true batch { rows: 1 view { outline { rows: 2 fields { "
           "name: 'y' dtype: D_TYPE_INT8 shape: 2 } extents: '' } } }"),
      Seed(kBatches,
           "epoch { view { " + tokens +
               "operations { windows { length: 4 overlap: 1 } } }"
               "plan { batch_size: 2 } collate { layout: LAYOUT_PACKED "
               "pack_length: 8 } }"),
      Seed(kBatches,
           "epoch { view { parts { " + tokens + "} parts { " + tokens +
               "} mix { weights: [1, 2] rows: 9 } } plan { batch_size: 4 }"
               "collate { layout: LAYOUT_RAGGED } }"),
      Seed(kBatch,
           transform(x + "random_crop { sizes: 2 }") +
               "rows: [0, 3] collate { padding { value { int_value: 1 } "
               "multiple_of: 2 } field_padding { key: 'z' value { to: [3, 4] } "
               "} }"),
      Seed(kGet, transform("operands { " + x +
                           "convert { cast: D_TYPE_FLOAT16 } }"
                           "convert { multiply { float_value: 0.5 } }")),
      Seed(kGet, transform("operands { operands { row_id {} } is_in { values { "
                           "int_value: 0 } } } logic: LOGIC_NOT")),
      Seed(kShuffle,
           "view { dataset: 'd' operations { select { values: [2, 2, 0] } } }"
           "shuffle { permutation { values: [1, 2, 0] } }"),
      Seed(kSlice,
           transform(x + "slice { text: '::-2' }") +
               "field: 'x' subscript { strided { begin: [1, 0] end: [9, 2] "
               "strides: [2, 1] } }"),
      Seed(kSlice,
           "view { parts { dataset: 'd' } parts { dataset: 'd' } } field: 'z' "
           "subscript { begin_size { begin: [2, 0] size: [2, 1] } }"),
      Seed(kShape,
           "field: 'x' view { dataset: 'd' operations { range { begin: 1 "
           "step: 2 } } operations { chunk { length: 2 fields: 'x' } } }"),
      Seed(kPush,
           "columns { name: 'x' dtype: D_TYPE_UINT8 shape: [2, -1] "
           "extents: [1, 2] data: 'a' } columns { name: 'x' data: 'bc' }"
           "columns { name: 'y' dtype: D_TYPE_FLOAT16 shape: 2 data: 'abcd' }"
           "columns { name: 'z' dtype: D_TYPE_INT8 shape: [2, 1, -1, 2] "
           "extents: [0, 1] data: 'ab' }")};
}

bool Fuzz(absl::string_view input) {
  const std::unique_ptr<Message> request = Parse(input);
  return request != nullptr && !ClaimsManyRows(*request) &&
         MethodOf(input[0]).handle(*request).ok();
}

}  // namespace jagfeed

// Most changes to bytes break a message's framing, so most are made to fields.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t capacity, unsigned seed) {
  static const auto* const donors = new auto(jagfeed::Seeds());
  const google::protobuf::LogSilencer quiet;
  jagfeed::Random random(seed);
  const auto request = jagfeed::Parse({reinterpret_cast<char*>(data), size});
  if (request != nullptr && random.Between(0, 7) > 0) {
    const auto donor =
        jagfeed::Parse((*donors)[random.Bits() % donors->size()]);
    jagfeed::Mutate(*request, *donor, random);
    if (request->SerializeToArray(data + 1, static_cast<int>(capacity) - 1))
      return 1 + request->ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
