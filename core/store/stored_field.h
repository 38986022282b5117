#ifndef JAGFEED_CORE_STORE_STORED_FIELD_H_
#define JAGFEED_CORE_STORE_STORED_FIELD_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "jagfeed/core/base/bytes.h"
#include "jagfeed/core/tensor/schema.h"

namespace jagfeed {

// Finds rows in the mappings of a field's two files, and keeps those alive.
// Immutable. The caller knows how many rows there are.
//
// The values are the rows end to end. The index is 0 and then, for each row,
// its extents followed by the count of cells up to its end. With one varying
// axis the extent is left out, being the difference of two counts. With none,
// the index is empty.
class StoredField {
 public:
  StoredField(const Field& field, std::shared_ptr<const std::byte> values,
              std::shared_ptr<const std::byte> index)
      : varying_axes_(field.shape.varying_axes()),
        stride_(varying_axes_ > 1 ? varying_axes_ + 1 : varying_axes_),
        cell_bytes_(field.cell_bytes()),
        values_(std::move(values)),
        index_(std::move(index)) {}

  int varying_axes() const { return varying_axes_; }
  // Words of index for each row.
  int stride() const { return stride_; }

  // The sizes of the files when they hold `rows` rows.
  int64_t IndexBytes(int64_t rows) const {
    return stride_ == 0 ? 0 : (rows * stride_ + 1) * int64_t{sizeof(int64_t)};
  }
  int64_t ValueBytes(int64_t rows) const {
    return CellsBefore(rows) * cell_bytes_;
  }

  int64_t CellsBefore(int64_t row) const {
    return stride_ == 0 ? row : *Entry(row);
  }

  // The values of rows [first, end).
  Bytes Values(int64_t first, int64_t end) const {
    return {values_.get() + ValueBytes(first), values_.get() + ValueBytes(end)};
  }

  // The row's size on its nth varying axis.
  int64_t Extent(int64_t row, int nth) const {
    const int64_t* entry = Entry(row);
    return stride_ == 1 ? entry[1] - entry[0] : entry[1 + nth];
  }

  // Starts to read the rows' values from disk. Returns about how many bytes.
  int64_t PageIn(std::span<const int64_t> rows) const;

  // The place in the index that describes the row.
  const int64_t* Entry(int64_t row) const {
    return reinterpret_cast<const int64_t*>(index_.get()) + row * stride_;
  }

 private:
  int varying_axes_;
  int stride_;
  int64_t cell_bytes_;
  std::shared_ptr<const std::byte> values_;
  std::shared_ptr<const std::byte> index_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_STORED_FIELD_H_
