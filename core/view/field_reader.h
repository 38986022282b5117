#ifndef JAGFEED_CORE_VIEW_FIELD_READER_H_
#define JAGFEED_CORE_VIEW_FIELD_READER_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "jagfeed/core/view/field_source.h"

namespace jagfeed {

// Reads some rows of a field in instalments, so that they need not all be in
// memory at once.
class FieldReader {
 public:
  FieldReader() = default;
  // The arguments must outlive this.
  FieldReader(const FieldSource& source, RowIds rows)
      : source_(&source), rows_(rows), extents_(source.Extents(rows)) {}

  std::span<const int64_t> extents() const { return extents_; }
  bool done() const { return next_ == rows_.size(); }

  struct Instalment {
    absl::Status Read(ValueSink& sink) const {
      return source->Read(rows, sink);
    }

    const FieldSource* source;
    RowIds rows;
    int64_t bytes;
  };

  // The next rows, until they make up `wanted` bytes, and at least one.
  Instalment Next(int64_t wanted) {
    const size_t axes = source_->shape().varying_axes();
    const int64_t cell_bytes =
        source_->shape().CellElements() * SizeOf(source_->dtype());
    const size_t first = next_;
    int64_t bytes = 0;
    for (; bytes < std::max<int64_t>(wanted, 1) && !done(); ++next_) {
      bytes += cell_bytes * CellCount(extents().subspan(next_ * axes, axes));
    }
    return {source_, rows_.subspan(first, next_ - first), bytes};
  }

 private:
  const FieldSource* source_ = nullptr;
  RowIds rows_;
  std::vector<int64_t> extents_;
  size_t next_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_FIELD_READER_H_
