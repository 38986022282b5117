#ifndef JAGFEED_CORE_VIEW_FIELD_SOURCE_H_
#define JAGFEED_CORE_VIEW_FIELD_SOURCE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "jagfeed/core/tensor/cuts.h"
#include "jagfeed/core/tensor/dtype.h"
#include "jagfeed/core/tensor/subscript.h"
#include "jagfeed/core/tensor/value_sink.h"

namespace jagfeed {

using RowIds = std::span<const int64_t>;

// For each of some rows, an AxisRange for each axis.
using Windows = std::span<const AxisRange>;

// Rows to work on at a time: enough to spread the cost of a call, and few
// enough that what is known about them stays in cache.
inline constexpr int64_t kBlockRows = 1024;

// The part of a dataset's file of values that a view may read.
struct Origin {
  std::string store_id;
  int field;
  Bytes values;
  int64_t dataset_bytes;  // Of all the files of that snapshot.
};

class FieldSource;
using SourcePtr = std::shared_ptr<const FieldSource>;

// Produces the rows of a field. Immutable.
//
// Sources form a tree, with stored fields at the leaves. Shapes travel up it,
// and requests for windows travel down: each source works out which part of its
// input it needs. So any chain of transforms reads only the values that it
// keeps, in one pass, and nothing in between is ever stored.
class FieldSource {
 public:
  virtual ~FieldSource() = default;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // The sources in this tree.
  int64_t tree_size() const { return tree_size_; }

  // Some sources do not suit every row: a short one has no element 5. Rows must
  // pass Check before any other use, which is a given unless needs_check().
  bool needs_check() const { return needs_check_; }
  virtual absl::Status Check(RowIds rows) const;

  // Whether a row's values, though never its shape, depend on the epoch.
  virtual bool is_random() const;

  // Writes the rows' extents, and reads no values.
  virtual void Measure(RowIds rows, std::span<int64_t> extents) const = 0;
  std::vector<int64_t> Extents(RowIds rows) const;
  // The rows' whole shapes, one after another.
  std::vector<int64_t> Sizes(RowIds rows) const;
  // A row's length is its first axis, and a scalar's is 1.
  std::vector<int64_t> Lengths(RowIds rows) const;

  // Whether rows may be joined from several documents, and where those begin.
  virtual bool has_cuts() const {
    return shape_.rank() > 0 && !inputs_.empty() && input().has_cuts();
  }
  virtual Cuts FindCuts(RowIds /*rows*/) const { return {}; }

  virtual absl::Status ReadWindows(RowIds rows, Windows windows,
                                   ValueSink& sink) const = 0;
  // Adds those of the stored fields in this tree.
  virtual void FindOrigins(std::vector<Origin>& origins) const;

  // A hint that the whole of this row will soon be read.
  virtual void Prefetch(int64_t /*row*/) const {}
  // Starts to bring these rows in from disk. Returns about how many bytes.
  virtual int64_t PageIn(RowIds rows) const;
  // Whole rows.
  virtual absl::Status Read(RowIds rows, ValueSink& sink) const;

 protected:
  FieldSource(DType dtype, Shape shape, std::vector<SourcePtr> inputs = {},
              bool needs_check = false);

  const std::vector<SourcePtr>& inputs() const { return inputs_; }
  const FieldSource& input(int index = 0) const { return *inputs_[index]; }

 private:
  const DType dtype_;
  const Shape shape_;
  const std::vector<SourcePtr> inputs_;
  bool needs_check_;
  int64_t tree_size_ = 1;
};

// The elements in one row's window.
inline int64_t ElementsIn(Windows window) {
  int64_t elements = 1;
  for (const AxisRange& range : window) elements *= range.count;
  return elements;
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_FIELD_SOURCE_H_
