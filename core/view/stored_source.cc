#include <algorithm>
#include <utility>

#include "jagfeed/core/view/field_source.h"

namespace jagfeed {
namespace {

// Shuffled rows miss the cache, so their fetches are started this many rows
// ahead, and overlap.
constexpr size_t kRowsAhead = 8;

// The hardware takes over on a long row.
void PrefetchStart(Bytes row) {
  constexpr size_t kLine = 64;
  constexpr size_t kMost = 32 * kLine;
  const size_t size = std::min(row.size(), kMost);
  for (size_t at = 0; at < size; at += kLine) __builtin_prefetch(&row[at]);
  if (size > 0) __builtin_prefetch(&row[size - 1]);
}

class StoredSource final : public FieldSource {
 public:
  explicit StoredSource(StoredField field) : field_(std::move(field)) {}

  void Measure(std::span<const int64_t> row_ids,
               std::span<int64_t> extents) const override {
    const int axes = field_.varying_axes();
    for (int nth = 0; nth < axes; ++nth) {
      for (size_t i = 0; i < row_ids.size(); ++i) {
        extents[i * axes + nth] = field_.Extent(row_ids[i], nth);
      }
    }
  }

  absl::Status Read(std::span<const int64_t> row_ids,
                    ValueSink& sink) const override {
    size_t fetched = 0;
    for (size_t first = 0, end = 0; first < row_ids.size(); first = end) {
      // Rows that follow one another are one run.
      for (++end;
           end < row_ids.size() && row_ids[end] == row_ids[end - 1] + 1;) {
        ++end;
      }
      fetched = std::max(fetched, end);
      for (; fetched < std::min(end + kRowsAhead, row_ids.size()); ++fetched) {
        PrefetchStart(field_.Values(row_ids[fetched], row_ids[fetched] + 1));
      }
      sink.WriteStored(field_.Values(row_ids[first], row_ids[end - 1] + 1));
    }
    return absl::OkStatus();
  }

 private:
  const StoredField field_;
};

}  // namespace

std::shared_ptr<const FieldSource> NewStoredSource(StoredField field) {
  return std::make_shared<StoredSource>(std::move(field));
}

}  // namespace jagfeed
