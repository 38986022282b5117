// Slicing. Three spellings (NumPy's, begin and size, and TensorFlow's masks)
// all become a Subscript, which one resolver applies to a shape.

#ifndef JAGFEED_CORE_TENSOR_SUBSCRIPT_H_
#define JAGFEED_CORE_TENSOR_SUBSCRIPT_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/tensor/shape.h"

namespace jagfeed {

// `count` places on one axis, `step` apart. The step is 1 unless there are
// several, so it never exceeds the axis, and products of steps do not overflow.
struct AxisRange {
  // The places that `inner` picks from among these.
  AxisRange Pick(const AxisRange& inner) const {
    return {start + inner.start * step, inner.count > 1 ? step * inner.step : 1,
            inner.count};
  }

  // The first of these, for as long as they stay in [0, size). The start must
  // be.
  AxisRange While(int64_t size) const {
    const int64_t inside = std::min(
        count, (step > 0 ? (size - 1 - start) / step : start / -step) + 1);
    return {start, inside > 1 ? step : 1, inside};
  }

  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// One entry of a subscript.
struct Index {
  // The numbers are those of jagfeed.v1.Index.Kind.
  enum class Kind : uint8_t {
    kRange,     // begin:end:step, clamped to the axis as in Python.
    kSpan,      // begin:end, which must lie within the axis.
    kAt,        // begin alone, which removes the axis.
    kEllipsis,  // As many whole axes as the other entries leave.
    kNewAxis,
  };

  static Index Range(std::optional<int64_t> begin, std::optional<int64_t> end,
                     int64_t step = 1) {
    return {Kind::kRange, begin, end, step};
  }
  static Index At(int64_t place) { return {Kind::kAt, place}; }

  // The rest is for the first three kinds, on an axis of `size`.
  bool Fits(int64_t size) const;
  // OUT_OF_RANGE unless it fits.
  absl::Status Check(int64_t size) const;
  // Precondition: it fits, and the step is not 0.
  AxisRange Resolve(int64_t size) const;

  bool TakesAll() const {
    return kind != Kind::kAt && begin.value_or(0) == 0 && !end && step == 1;
  }

  Kind kind = Kind::kRange;
  std::optional<int64_t> begin = {};
  std::optional<int64_t> end = {};
  int64_t step = 1;
};

using Subscript = std::vector<Index>;

// NumPy's basic indexing as text, such as "10:2:-2, ..., None, -1". Brackets
// around it are optional.
absl::StatusOr<Subscript> ParseSubscript(absl::string_view text);

// A size of -1 reaches the end. Short lists are filled out with 0 and -1.
absl::StatusOr<Subscript> BeginSizeSubscript(std::span<const int64_t> begin,
                                             std::span<const int64_t> size);

// The arguments of TensorFlow's strided_slice. Bit i of a mask is for entry i.
struct StridedSlice {
  std::vector<int64_t> begin;
  std::vector<int64_t> end;
  std::vector<int64_t> strides = {};  // Default: all 1.
  int64_t begin_mask = 0;
  int64_t end_mask = 0;
  int64_t ellipsis_mask = 0;
  int64_t new_axis_mask = 0;
  int64_t shrink_axis_mask = 0;
};
absl::StatusOr<Subscript> StridedSubscript(const StridedSlice& slice);

// A subscript matched to the axes of a shape.
struct Slicing {
  static constexpr int kNew = -1;

  // Checks the entries on fixed axes. Those on varying axes depend on the row.
  static absl::StatusOr<Slicing> Resolve(const Subscript& subscript,
                                         const Shape& input);

  std::vector<Index> indices;  // For each axis of the input.
  std::vector<int> origins;    // For each of the output: the input's, or kNew.
  Shape shape;                 // Of the output.
};

inline AxisRange Index::Resolve(int64_t size) const {
  const auto from_start = [size](int64_t at) {
    return at < 0 ? at + size : at;
  };
  if (kind == Kind::kAt) return {from_start(begin.value_or(0)), 1, 1};
  const bool forward = step > 0;
  const int64_t low = forward ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](std::optional<int64_t> at, bool is_low) {
    if (!at) return is_low ? low : high;
    return std::clamp(from_start(*at), low, high);
  };
  const int64_t start = bound(begin, forward);
  const int64_t stop = bound(end, !forward);
  const int64_t distance = forward ? stop - start : start - stop;
  if (distance <= 0) return {};
  // Unsigned, because the lowest step has no opposite.
  const uint64_t stride = forward ? step : -static_cast<uint64_t>(step);
  const int64_t count = stride == 1 ? distance : (distance - 1) / stride + 1;
  return {start, count > 1 ? step : 1, count};
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_SUBSCRIPT_H_
