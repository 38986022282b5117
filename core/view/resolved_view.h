#ifndef JAGFEED_CORE_VIEW_RESOLVED_VIEW_H_
#define JAGFEED_CORE_VIEW_RESOLVED_VIEW_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/snapshot.h"
#include "jagfeed/core/view/field_source.h"

namespace jagfeed {

// A view, ready to read: a sequence of rows, and a source for each field. It
// keeps its snapshot's mappings alive. Immutable.
class ResolvedView {
 public:
  explicit ResolvedView(const Snapshot& snapshot);

  int64_t rows() const { return rows_; }
  const Schema& schema() const { return schema_; }
  const FieldSource& source(int field) const { return *sources_[field]; }

  int64_t snapshot_rows() const { return rows_; }
  uint64_t fingerprint() const { return fingerprint_; }

  // OUT_OF_RANGE unless every position is in the view.
  absl::Status CheckPositions(std::span<const int64_t> positions) const;

  // The extents of these rows of a field.
  std::vector<int64_t> Measure(int field,
                               std::span<const int64_t> row_ids) const;

 private:
  int64_t rows_;
  uint64_t fingerprint_;
  Schema schema_;
  std::vector<std::shared_ptr<const FieldSource>> sources_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_RESOLVED_VIEW_H_
