#include "jagfeed/core/collate/padding_sink.h"

#include <algorithm>
#include <cstring>

namespace jagfeed {

PaddingSink::PaddingSink(const FieldLayout& layout,
                         std::span<const int64_t> extents, const Tensor& output)
    : layout_(layout),
      next_extent_(extents.data()),
      next_slot_(output.buffer.data()),
      out_(output.buffer.data()),
      end_(out_ + output.buffer.size()) {
  if (!layout.Is(Layout::kPadded) && !layout.Is(Layout::kPacked)) {
    room_ = output.buffer.size();
    return;
  }
  const Shape& shape = layout.field.shape;
  padded_sizes_ = output.shape.begin() + 1;
  slot_bytes_ = SizeOf(output.dtype);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == kVaries) line_axis_ = std::max(line_axis_, axis);
    strides_[axis] = slot_bytes_;
    slot_bytes_ *= padded_sizes_[axis];
  }
}

inline void PaddingSink::PadUpTo(std::byte* end) {
  const auto pattern = Load<uint64_t>(layout_.pad.data());
  if (pattern == 0) {
    std::memset(out_, 0, end - out_);
  } else {
    // Gaps start on an element, and a word holds whole elements.
    std::byte* at = out_;
    for (; end - at >= std::ssize(layout_.pad); at += sizeof pattern) {
      std::memcpy(at, &pattern, sizeof pattern);
    }
    std::memcpy(at, &pattern, end - at);
  }
  out_ = end;
}

inline void PaddingSink::StartRow() {
  line_ = next_slot_;
  next_slot_ += slot_bytes_;
  lines_left_ = 1;
  for (int axis = 0; axis <= line_axis_; ++axis) {
    const int64_t fixed = layout_.field.shape[axis];
    const int64_t size = fixed == kVaries ? *next_extent_++ : fixed;
    sizes_[axis] = size;
    index_[axis] = 0;
    lines_left_ *= axis < line_axis_ ? size : std::min<int64_t>(size, 1);
    if (layout_.side == PadSide::kLeft) {
      line_ += (padded_sizes_[axis] - size) * strides_[axis];
    }
  }
}

inline void PaddingSink::StartLine() {
  if (lines_left_ == 0) {
    while (lines_left_ == 0) StartRow();
  } else {
    // Counts up through the outer axes, like an odometer.
    int axis = line_axis_ - 1;
    for (; ++index_[axis] == sizes_[axis]; --axis) {
      line_ -= (sizes_[axis] - 1) * strides_[axis];
      index_[axis] = 0;
    }
    line_ += strides_[axis];
  }
  --lines_left_;
  PadUpTo(line_);
  room_ = sizes_[line_axis_] * strides_[line_axis_];
}

void PaddingSink::Write(Bytes run) {
  while (!run.empty()) {
    if (room_ == 0) StartLine();
    const int64_t size = std::min(room_, std::ssize(run));
    std::memcpy(out_, run.data(), size);
    out_ += size;
    room_ -= size;
    run = run.subspan(size);
  }
}

void PaddingSink::Finish() { PadUpTo(end_); }

}  // namespace jagfeed
