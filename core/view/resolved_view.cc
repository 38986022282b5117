#include "jagfeed/core/view/resolved_view.h"

#include "jagfeed/core/base/status.h"

namespace jagfeed {

ResolvedView::ResolvedView(const Snapshot& snapshot)
    : rows_(snapshot.rows),
      fingerprint_(snapshot.Fingerprint()),
      schema_(snapshot.manifest->schema) {
  for (const StoredField& field : snapshot.fields) {
    sources_.push_back(NewStoredSource(field));
  }
}

absl::Status ResolvedView::CheckPositions(
    std::span<const int64_t> positions) const {
  for (const int64_t position : positions) {
    if (position < 0 || position >= rows()) {
      return OutOfRange("row ", position, " is out of range for ", rows(),
                        " rows");
    }
  }
  return absl::OkStatus();
}

std::vector<int64_t> ResolvedView::Measure(
    int field, std::span<const int64_t> row_ids) const {
  std::vector<int64_t> extents(row_ids.size() *
                               schema_[field].shape.varying_axes());
  sources_[field]->Measure(row_ids, extents);
  return extents;
}

}  // namespace jagfeed
