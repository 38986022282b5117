// A dataset's files, damaged in any way. What is still served must be right.

#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/simulated_disk.h"
#include "fuzz/fuzzer.h"
#include "fuzz/sample.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {
namespace {

// An input is the files in order of name, with this between them.
constexpr const char* kSeparator = "<file>";

// The row's shape and values.
absl::StatusOr<std::string> ReadRow(const ResolvedView& view, int field,
                                    int64_t row) {
  const FieldSource& source = view.source(field);
  const std::array<int64_t, 1> rows = {row};
  JAGFEED_RETURN_IF_ERROR(source.Check(rows));
  const std::vector<int64_t> extents = source.Extents(rows);
  std::string values(ValueBytes(view.schema()[field], 1, extents), '\0');
  CopyingSink sink(std::as_writable_bytes(std::span(values)));
  JAGFEED_RETURN_IF_ERROR(source.Read(rows, sink));
  Require(sink.filled(), "a row is as large as its shape");
  return absl::StrCat(absl::StrJoin(extents, ","), ":", values);
}

struct Original {
  Original() {
    SimulatedDisk disk;
    const auto store = Must(Store::Create(disk, "test", SampleManifest(), {}));
    PushSample(*store, "first");
    PushSample(*store, "second");
    Must(store->Seal());
    snapshot = *store->snapshot();
    Must(Must(disk.Open("test", "commits"))->Sync());  // For its header.
    Random random(0);
    image = disk.Cut(random);
  }

  Snapshot snapshot;
  SimulatedDisk::Image image;
};

const Original& TheOriginal() {
  static const auto* const original = new Original();
  return *original;
}

}  // namespace

std::vector<std::string> Seeds() {
  return {absl::StrJoin(
      TheOriginal().image, kSeparator,
      [](std::string* out, const auto& file) { *out += file.second; })};
}

bool Fuzz(absl::string_view input) {
  const std::vector<std::string> files = absl::StrSplit(input, kSeparator);
  SimulatedDisk::Image image;
  for (const auto& [name, contents] : TheOriginal().image) {
    if (image.size() < files.size()) image.emplace(name, files[image.size()]);
  }
  const auto refused = [](const absl::Status& status) {
    Require(status.ok() || absl::IsDataLoss(status) ||
                absl::IsFailedPrecondition(status),
            "damage is DATA_LOSS, or looks like a newer format");
    return !status.ok();
  };
  SimulatedDisk disk(image);
  const auto store = Store::Open(disk, "test");
  if (refused(store.status()) || refused((*store)->CheckIndex())) return false;

  const ResolvedView view(*(*store)->snapshot());
  const ResolvedView original(TheOriginal().snapshot);
  Require(view.schema() == original.schema() && view.rows() <= original.rows(),
          "damage adds no fields or rows");
  bool whole = view.rows() == original.rows();
  for (int64_t row = 0; row < view.rows(); ++row) {
    for (int field = 0; field < std::ssize(view.schema()); ++field) {
      const absl::StatusOr<std::string> read = ReadRow(view, field, row);
      if (refused(read.status())) {
        whole = false;
      } else {
        Require(read == ReadRow(original, field, row), "damage is not served");
      }
    }
  }
  return whole;
}

}  // namespace jagfeed
