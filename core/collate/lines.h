#ifndef JAGFEED_CORE_COLLATE_LINES_H_
#define JAGFEED_CORE_COLLATE_LINES_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/collate/layout.h"

namespace jagfeed {

// Where a field's values go in a batch: the index arithmetic of every layout,
// for the CPU's copy and the GPU's alike.
//
// A batch is a sequence of *lines* of real values, with padding between them. A
// line spans a row's last varying axis and the fixed axes after it: all of a
// row of tokens, or one line of an image's pixels. A batch with no padding is a
// single line. Lines come in address order.
class Lines {
 public:
  struct Line {
    int64_t start;
    int64_t size;
  };

  // The arguments must outlive this. `batch` is the shape that
  // layout.BatchShape gives for `extents`, where a pack counts as a row. Places
  // and sizes are in bytes, for elements of `element_bytes`.
  Lines(const FieldLayout& layout, std::span<const int64_t> extents,
        const Shape& batch, int64_t element_bytes);

  // Precondition: the lines so far do not hold all the values.
  Line Next();

 private:
  void StartRow();

  const FieldLayout& layout_;
  const int64_t* next_extent_;
  int line_axis_ = -1;  // The row's last varying axis, if there is padding.
  // For each axis of a padded row.
  std::array<int64_t, kMaxRowRank> strides_ = {};
  const int64_t* padded_sizes_ = nullptr;
  int64_t slot_bytes_;

  // The current row.
  int64_t next_slot_ = 0;
  std::array<int64_t, kMaxRowRank> sizes_ = {};
  std::array<int64_t, kMaxRowRank> index_ = {};  // Of the line, on outer axes.
  int64_t lines_left_ = 0;
  int64_t start_ = 0;
};

inline Lines::Lines(const FieldLayout& layout, std::span<const int64_t> extents,
                    const Shape& batch, int64_t element_bytes)
    : layout_(layout),
      next_extent_(extents.data()),
      slot_bytes_(element_bytes) {
  if (!layout.Is(Layout::kPadded) && !layout.Is(Layout::kPacked)) {
    slot_bytes_ *= batch.CellElements();
    return;
  }
  const Shape& shape = layout.field.shape;
  padded_sizes_ = batch.begin() + 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == kVaries) line_axis_ = std::max(line_axis_, axis);
    strides_[axis] = slot_bytes_;
    slot_bytes_ *= padded_sizes_[axis];
  }
}

inline void Lines::StartRow() {
  start_ = next_slot_;
  next_slot_ += slot_bytes_;
  lines_left_ = 1;
  for (int axis = 0; axis <= line_axis_; ++axis) {
    const int64_t fixed = layout_.field.shape[axis];
    const int64_t size = fixed == kVaries ? *next_extent_++ : fixed;
    sizes_[axis] = size;
    index_[axis] = 0;
    lines_left_ *= axis < line_axis_ ? size : std::min<int64_t>(size, 1);
    if (layout_.side == PadSide::kLeft) {
      start_ += (padded_sizes_[axis] - size) * strides_[axis];
    }
  }
}

inline Lines::Line Lines::Next() {
  if (line_axis_ < 0) return {0, slot_bytes_};
  if (line_axis_ == 0) {  // The commonest case: a row is one line.
    int64_t size = 0;
    for (; size == 0; next_slot_ += slot_bytes_)
      size = *next_extent_++ * strides_[0];
    return {next_slot_ - (layout_.side == PadSide::kLeft ? size : slot_bytes_),
            size};
  }
  if (lines_left_ == 0) {
    while (lines_left_ == 0) StartRow();
  } else {
    // Counts up through the outer axes, like an odometer.
    int axis = line_axis_ - 1;
    for (; ++index_[axis] == sizes_[axis]; --axis) {
      start_ -= (sizes_[axis] - 1) * strides_[axis];
      index_[axis] = 0;
    }
    start_ += strides_[axis];
  }
  --lines_left_;
  return {start_, sizes_[line_axis_] * strides_[line_axis_]};
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_LINES_H_
