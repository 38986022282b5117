#ifndef JAGFEED_CORE_STORE_APPENDER_H_
#define JAGFEED_CORE_STORE_APPENDER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/store/tail.h"

namespace jagfeed {

// A piece of the rows pushed to one field. Joined in order, the pieces make up
// a Ragged.
struct ColumnPiece {
  absl::string_view field;
  // These describe the whole column, and later pieces may leave them out.
  // The dtype may differ from the field's, and the shape may vary on other
  // axes, as long as every row fits.
  std::optional<DType> dtype;
  Shape shape;
  // Of whole rows, and no later than those rows' values.
  std::span<const int64_t> extents;
  Bytes values;  // Whole elements.
};

// An Appender's work on one field. Errors count rows from the push's first.
class ColumnAppender {
 public:
  ColumnAppender(const Field& field, FieldFiles& files, int64_t first_row)
      : field_(field), files_(files), first_row_(first_row) {}

  absl::Status Add(const ColumnPiece& piece);
  absl::StatusOr<int64_t> Finish() const;

 private:
  bool declared() const { return rows_ >= 0; }
  absl::Status Declare(const ColumnPiece& piece);
  absl::Status AddShapes(int64_t rows, const int64_t* extents);
  // Checks the next rows' shapes, and gives their extents as the field has
  // them.
  absl::StatusOr<std::vector<int64_t>> FieldExtents(
      int64_t rows, const int64_t* extents) const;
  absl::Status AddValues(Bytes values);
  int64_t RowOf(int64_t element) const;

  const Field& field_;
  FieldFiles& files_;
  const int64_t first_row_;

  // What the first piece declared.
  DType dtype_ = DType::kUint8;
  Shape row_shape_;
  int64_t rows_ = -1;

  // How much of it has come.
  int64_t shaped_rows_ = 0;
  int64_t shaped_elements_ = 0;  // In those rows.
  int64_t elements_ = 0;
};

// Checks the rows of one push and writes them at a dataset's tail as they
// arrive, so a push of any size needs little memory. It trusts nothing.
class Appender {
 public:
  explicit Appender(Tail& tail);

  absl::Status Add(const ColumnPiece& piece);

  // Checks that all that was declared has come, and returns the row count. So
  // a push that was cut short is never taken for a whole one.
  absl::StatusOr<int64_t> Finish() const;

 private:
  const Schema& schema_;
  std::vector<ColumnAppender> columns_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_APPENDER_H_
