#include "jagfeed/core/collate/marks.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/lines.h"

namespace jagfeed {
namespace {

// Where a batch's rows lie along its flattened axis of tokens.
class Tokens {
 public:
  explicit Tokens(const BatchField& batch)
      : batch_(batch),
        ragged_(batch.layout->Is(Layout::kRagged)),
        width_(batch.layout->field.shape.rank() == 0
                   ? 1
                   : batch.values.shape[ragged_ ? 0 : 1]) {}

  Shape shape() const {
    return ragged_ ? Shape{width_} : Shape{batch_.values.shape[0], width_};
  }

  // Calls visit(its number on its line, start, length) for each segment.
  void ForEachSegment(auto visit) const {
    const bool shared = ragged_ || batch_.layout->Is(Layout::kPacked);
    const bool left = batch_.layout->side == PadSide::kLeft;
    int64_t line = 0;
    int64_t used = 0;
    int64_t number = 0;
    for (int64_t row = 0; row < batch_.rows; ++row) {
      const int64_t length = batch_.Length(row);
      if (shared ? used + length > width_ : row > 0) {
        ++line;
        used = number = 0;
      }
      const int64_t start = line * width_ + (left ? width_ - length : used);
      int64_t done = 0;
      for (const int64_t cut : batch_.cuts.Of(row)) {
        if (cut <= done || cut >= length) continue;  // Only in a bad reply.
        visit(++number, start + done, cut - done);
        done = cut;
      }
      visit(++number, start + done, length - done);
      used += length;
    }
  }

 private:
  const BatchField& batch_;
  const bool ragged_;
  const int64_t width_;  // Of a line: a row's slot, a pack, or all the tokens.
};

// A padded field's mask is a batch too, of rows with only the varying axes.
struct PaddedMask {
  explicit PaddedMask(const BatchField& batch) : shape({batch.rows}) {
    layout.side = batch.layout->side;
    for (int axis = 0; axis < batch.layout->field.shape.rank(); ++axis) {
      if (batch.layout->field.shape[axis] != kVaries) continue;
      layout.field.shape.Append(kVaries);
      shape.Append(batch.values.shape[axis + 1]);
    }
  }

  FieldLayout layout = {.field = {.name = "", .dtype = DType::kBool}};
  Shape shape;
};

bool IsPaddedMask(const BatchField& field, Mark mark) {
  return mark == Mark::kMask && field.layout->Is(Layout::kPadded);
}

template <typename T>
absl::StatusOr<Tensor> Paint(const BatchField& field, Mark mark, auto paint) {
  const Tensor blank = BlankMark(field, mark);
  JAGFEED_ASSIGN_OR_RETURN(Tensor tensor,
                           Tensor::Allocate(blank.dtype, blank.shape));
  const std::span<T> elements = tensor.elements<T>();
  std::ranges::fill(elements, T{});
  ForEachStretch(field, mark, [&](const Stretch& stretch) {
    const std::span<T> part = elements.subspan(stretch.start, stretch.length);
    paint(part.begin(), part.end(), static_cast<T>(stretch.value));
  });
  return tensor;
}

absl::StatusOr<Tensor> SegmentBounds(const BatchField& field) {
  const Tokens tokens(field);
  const int64_t total = tokens.shape().CellElements();
  if (total > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("cu_seqlens is int32, and the batch has ", total,
                           " tokens");
  }
  std::vector<int64_t> bounds = {0};
  tokens.ForEachSegment([&](int64_t, int64_t start, int64_t length) {
    if (start > bounds.back()) bounds.push_back(start);
    bounds.push_back(start + length);
  });
  if (total > bounds.back()) bounds.push_back(total);
  JAGFEED_ASSIGN_OR_RETURN(
      Tensor tensor, Tensor::Allocate(DType::kInt32, {std::ssize(bounds)}));
  std::ranges::copy(bounds, tensor.elements<int32_t>().begin());
  return tensor;
}

}  // namespace

Tensor BlankMark(const BatchField& field, Mark mark) {
  const DType dtype = mark == Mark::kMask          ? DType::kBool
                      : mark == Mark::kPositionIds ? DType::kInt64
                                                   : DType::kInt32;
  return {dtype, IsPaddedMask(field, mark) ? PaddedMask(field).shape
                                           : Tokens(field).shape()};
}

void ForEachStretch(const BatchField& field, Mark mark,
                    absl::FunctionRef<void(const Stretch&)> visit) {
  if (IsPaddedMask(field, mark)) {
    const PaddedMask mask(field);
    Lines lines(mask.layout, field.extents, mask.shape, /*element_bytes=*/1);
    for (int64_t left =
             ValueBytes(mask.layout.field, field.rows, field.extents);
         left > 0;) {
      const auto [start, length] = lines.Next();
      visit({start, length, 1});
      left -= length;
    }
    return;
  }
  Tokens(field).ForEachSegment([&](int64_t number, int64_t start,
                                   int64_t length) {
    if (length == 0) return;
    visit({start, length,
           mark == Mark::kSegmentIds ? number : int64_t{mark == Mark::kMask}});
  });
}

absl::StatusOr<Tensor> MakeMarkOnHost(const BatchField& field, Mark mark) {
  const auto fill = [](auto... arguments) { std::fill(arguments...); };
  const auto count = [](auto... arguments) { std::iota(arguments...); };
  switch (mark) {
    case Mark::kMask: return Paint<bool>(field, mark, fill);
    case Mark::kPositionIds: return Paint<int64_t>(field, mark, count);
    case Mark::kSegmentIds: return Paint<int32_t>(field, mark, fill);
    default: return SegmentBounds(field);
  }
}

}  // namespace jagfeed
