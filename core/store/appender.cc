#include "jagfeed/core/store/appender.h"

#include <algorithm>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/extremes.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/cast.h"

namespace jagfeed {
namespace {

// Rows or elements worked on at a time.
constexpr int64_t kBlock = 1 << 16;

}  // namespace

absl::Status ColumnAppender::Declare(const ColumnPiece& piece) {
  if (!piece.dtype.has_value() || piece.shape.rank() == 0) {
    return InvalidArgument(
        "its first piece needs a dtype, and a shape that starts with the "
        "number of rows");
  }
  if (piece.shape[0] < 0 || piece.shape[0] > kMaxPushRows) {
    return InvalidArgument("a push must have 0 to ", kMaxPushRows,
                           " rows, not ", piece.shape[0]);
  }
  dtype_ = *piece.dtype;
  rows_ = piece.shape[0];
  row_shape_ = piece.shape.WithoutFirstAxis();
  // Where the pusher's rows vary and the field's do not, each row is checked
  // when its extents come.
  Shape assumed = row_shape_;
  for (int axis = 0; axis < std::min(assumed.rank(), field_.shape.rank());
       ++axis) {
    if (assumed[axis] == kVaries) assumed[axis] = field_.shape[axis];
  }
  JAGFEED_RETURN_IF_ERROR(CheckRowShape(field_, assumed));
  if (row_shape_.varying_axes() > 0) return absl::OkStatus();
  // The index grows only as the values come, so declaring rows takes no room.
  const bool empty = row_shape_.CellElements() == 0;
  return AddShapes(empty ? rows_ : std::min<int64_t>(rows_, 1),
                   /*extents=*/nullptr);
}

absl::Status ColumnAppender::Add(const ColumnPiece& piece) {
  if (!declared()) JAGFEED_RETURN_IF_ERROR(Declare(piece));
  if (piece.dtype.value_or(dtype_) != dtype_ ||
      (piece.shape.rank() > 0 &&
       piece.shape != row_shape_.WithFirstAxis(rows_))) {
    return InvalidArgument(
        "a later piece has another dtype or shape than the first");
  }
  if (!piece.extents.empty()) {
    const int64_t count = std::ssize(piece.extents);
    const int axes = row_shape_.varying_axes();
    if (count > (rows_ - shaped_rows_) * axes || count % axes != 0) {
      return InvalidArgument(count, " extents do not describe the remaining ",
                             rows_ - shaped_rows_, " rows of shape ",
                             row_shape_.ToString());
    }
    JAGFEED_RETURN_IF_ERROR(AddShapes(count / axes, piece.extents.data()));
  }
  return AddValues(piece.values);
}

absl::Status ColumnAppender::AddShapes(int64_t rows, const int64_t* extents) {
  const int field_axes = field_.shape.varying_axes();
  const int64_t cell_elements = field_.shape.CellElements();
  if (field_axes == 0 && extents == nullptr) {  // Nothing to check or to index.
    shaped_rows_ += rows;
    shaped_elements_ += rows * cell_elements;
    return absl::OkStatus();
  }
  int64_t end_cell = files_.Read(field_).CellsBefore(first_row_ + shaped_rows_);
  std::vector<int64_t> index;
  for (int64_t done = 0; done < rows; done += kBlock) {
    const int64_t count = std::min(kBlock, rows - done);
    JAGFEED_ASSIGN_OR_RETURN(
        const std::vector<int64_t> own,
        FieldExtents(count, extents + done * row_shape_.varying_axes()));
    // With one varying axis, the index leaves the extent out.
    const int kept = field_axes > 1 ? field_axes : 0;
    index.resize(field_axes == 0 ? 0 : count * (kept + 1));
    const int64_t first_cell = end_cell;
    for (int64_t row = 0; row < count; ++row) {
      const auto sizes = std::span(own).subspan(row * field_axes, field_axes);
      end_cell = SaturatingAdd(end_cell, CellCount(sizes));
      if (field_axes > 0)
        *std::copy_n(sizes.begin(), kept, &index[row * (kept + 1)]) = end_cell;
    }
    if (end_cell == kSaturated) return InvalidArgument("its offsets overflow");
    JAGFEED_RETURN_IF_ERROR(files_.index.Append(AsBytes(index)));
    shaped_rows_ += count;
    shaped_elements_ += (end_cell - first_cell) * cell_elements;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> ColumnAppender::FieldExtents(
    int64_t rows, const int64_t* extents) const {
  if (row_shape_ == field_.shape && row_shape_.varying_axes() == 1) {
    // The commonest case, in which the extremes speak for the rest.
    const auto [least, most] = ExtremesOf(std::span(extents, rows));
    if (least >= 0 &&
        CheckRowSize(field_.dtype, row_shape_.WithExtents(&most)).ok()) {
      return std::vector(extents, extents + rows);
    }
  }
  std::vector<int64_t> own;
  Shape shape = row_shape_;
  for (int64_t row = 0; row < rows; ++row) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (row_shape_[axis] == kVaries) shape[axis] = *extents++;
    }
    absl::Status status = CheckRowShape(field_, shape);
    if (status.ok()) status = CheckRowSize(field_.dtype, shape);
    if (!status.ok()) return Within(status, "row ", shaped_rows_ + row);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (field_.shape[axis] == kVaries) own.push_back(shape[axis]);
    }
  }
  return own;
}

absl::Status ColumnAppender::AddValues(Bytes values) {
  if (std::ssize(values) % SizeOf(dtype_) != 0) {
    return InvalidArgument(values.size(), " bytes are not a whole number of ",
                           NameOf(dtype_), " values");
  }
  const int64_t count = std::ssize(values) / SizeOf(dtype_);
  if (row_shape_.varying_axes() == 0 && shaped_rows_ < rows_) {
    const int64_t begun =
        CeilDivide(elements_ + count, row_shape_.CellElements());
    JAGFEED_RETURN_IF_ERROR(
        AddShapes(std::clamp(begun, shaped_rows_, rows_) - shaped_rows_,
                  /*extents=*/nullptr));
  }
  if (count > shaped_elements_ - elements_) {
    return InvalidArgument(elements_ + count,
                           " values came, but the rows' shapes call for ",
                           shaped_elements_);
  }
  if (dtype_ == field_.dtype && dtype_ != DType::kBool) {
    elements_ += count;
    return files_.values.Append(values);
  }
  std::vector<std::byte> converted;
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t block = std::min(kBlock, count - done);
    converted.resize(block * SizeOf(field_.dtype));
    int64_t misfit = 0;
    const absl::Status status =
        Cast(dtype_, values.data() + done * SizeOf(dtype_), block, field_.dtype,
             converted.data(), &misfit);
    if (!status.ok()) return Within(status, "row ", RowOf(elements_ + misfit));
    JAGFEED_RETURN_IF_ERROR(files_.values.Append(converted));
    elements_ += block;
  }
  return absl::OkStatus();
}

int64_t ColumnAppender::RowOf(int64_t element) const {
  const StoredField stored = files_.Read(field_);
  const int64_t cell =
      stored.CellsBefore(first_row_) + element / field_.shape.CellElements();
  int64_t row = 0;
  while (stored.CellsBefore(first_row_ + row + 1) <= cell) ++row;
  return row;
}

absl::StatusOr<int64_t> ColumnAppender::Finish() const {
  if (!declared()) return InvalidArgument("it is missing from the push");
  const bool varies = row_shape_.varying_axes() > 0;
  if (varies && shaped_rows_ != rows_) {
    return InvalidArgument("extents came for ", shaped_rows_, " of ", rows_,
                           " rows");
  }
  if (const int64_t expected =
          varies ? shaped_elements_
                 : SaturatingMultiply(rows_, row_shape_.CellElements());
      elements_ != expected) {
    return InvalidArgument(
        elements_, " values came, but the rows' shapes call for ", expected);
  }
  return rows_;
}

Appender::Appender(Tail& tail) : schema_(tail.schema()) {
  columns_.reserve(schema_.size());
  for (int i = 0; i < std::ssize(schema_); ++i) {
    columns_.emplace_back(schema_[i], tail.field(i), tail.rows());
  }
}

absl::Status Appender::Add(const ColumnPiece& piece) {
  JAGFEED_ASSIGN_OR_RETURN(const int index,
                           FindArgumentField(schema_, piece.field));
  return InField(columns_[index].Add(piece), piece.field);
}

absl::StatusOr<int64_t> Appender::Finish() const {
  int64_t rows = 0;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const absl::StatusOr<int64_t> count = columns_[i].Finish();
    JAGFEED_RETURN_IF_ERROR(InField(count.status(), schema_[i].name));
    if (i > 0 && *count != rows) {
      return InvalidArgument("field ", Quoted(schema_[i].name), " has ", *count,
                             " rows, but ", Quoted(schema_[0].name), " has ",
                             rows);
    }
    rows = *count;
  }
  return rows;
}

}  // namespace jagfeed
