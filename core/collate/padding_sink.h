#ifndef JAGFEED_CORE_COLLATE_PADDING_SINK_H_
#define JAGFEED_CORE_COLLATE_PADDING_SINK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/tensor/tensor.h"
#include "jagfeed/core/tensor/value_sink.h"

namespace jagfeed {

// Places a field's values in a batch, and pads the gaps between them.
//
// The output is a sequence of *lines* of real values. A line spans a row's last
// varying axis and the fixed axes after it: all of a row of tokens, or one line
// of an image's pixels. A batch with no padding is a single line. Lines are met
// in address order, so each byte of the output is written once.
class PaddingSink final : public ValueSink {
 public:
  // The arguments must outlive this. `output` has the shape that
  // layout.BatchShape gives for `extents`. A pack counts as a row.
  PaddingSink(const FieldLayout& layout, std::span<const int64_t> extents,
              const Tensor& output);

  // In all, no more may be written than `extents` describe.
  void Write(Bytes run) override;

  // Pads what is left after the last value.
  void Finish();

 private:
  void StartRow();
  void StartLine();
  void PadUpTo(std::byte* end);

  const FieldLayout& layout_;
  const int64_t* next_extent_;
  int line_axis_ = 0;  // The row's last varying axis.
  // In bytes, for each axis of a padded row up to the line's.
  std::array<int64_t, kMaxRowRank> strides_ = {};
  const int64_t* padded_sizes_ = nullptr;
  int64_t slot_bytes_ = 0;

  // The current row.
  std::byte* next_slot_;
  std::array<int64_t, kMaxRowRank> sizes_ = {};
  std::array<int64_t, kMaxRowRank> index_ = {};  // Of the line, on outer axes.
  int64_t lines_left_ = 0;
  std::byte* line_ = nullptr;

  std::byte* out_;    // All before this is written.
  int64_t room_ = 0;  // Left in the current line.
  std::byte* const end_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_PADDING_SINK_H_
