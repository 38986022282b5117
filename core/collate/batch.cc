#include "jagfeed/core/collate/batch.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/padding_sink.h"

namespace jagfeed {
namespace {

// Where a batch's rows lie along its flattened axis of tokens.
class Tokens {
 public:
  explicit Tokens(const BatchField& batch)
      : batch_(batch),
        row_shape_(batch.layout->field.shape),
        axes_(row_shape_.varying_axes()),
        ragged_(batch.layout->Is(Layout::kRagged)),
        width_(row_shape_.rank() == 0 ? 1
                                      : batch.values.shape[ragged_ ? 0 : 1]) {}

  Shape shape() const {
    return ragged_ ? Shape{width_} : Shape{batch_.values.shape[0], width_};
  }

  int64_t Length(int64_t row) const {
    const bool varies = axes_ > 0 && row_shape_[0] == kVaries;
    return varies ? batch_.extents[row * axes_] : width_;
  }

  // Calls visit(its number on its line, start, length) for each segment.
  void ForEachSegment(auto visit) const {
    const bool shared = ragged_ || batch_.layout->Is(Layout::kPacked);
    const bool left = batch_.layout->side == PadSide::kLeft;
    int64_t line = 0;
    int64_t used = 0;
    int64_t number = 0;
    for (int64_t row = 0; row < batch_.rows; ++row) {
      const int64_t length = Length(row);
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

  // A tensor that is 0 on padding, and that paint(number, tokens) fills.
  template <typename T>
  absl::StatusOr<Tensor> Paint(DType dtype, auto paint) const {
    JAGFEED_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, shape()));
    const std::span<T> tokens = tensor.elements<T>();
    std::ranges::fill(tokens, T{});
    ForEachSegment([&](int64_t number, int64_t start, int64_t length) {
      paint(number, tokens.subspan(start, length));
    });
    return tensor;
  }

 private:
  const BatchField& batch_;
  const Shape& row_shape_;
  const int axes_;
  const bool ragged_;
  const int64_t width_;  // Of a line: a row's slot, a pack, or all the tokens.
};

// Pads rows that are all true, with the code that padded the values.
absl::StatusOr<Tensor> PaddedMask(const BatchField& batch) {
  FieldLayout layout = {.field = {.name = "", .dtype = DType::kBool},
                        .side = batch.layout->side};
  Shape shape = {batch.rows};
  for (int axis = 0; axis < batch.layout->field.shape.rank(); ++axis) {
    if (batch.layout->field.shape[axis] != kVaries) continue;
    layout.field.shape.Append(kVaries);
    shape.Append(batch.values.shape[axis + 1]);
  }
  JAGFEED_ASSIGN_OR_RETURN(Tensor mask, Tensor::Allocate(DType::kBool, shape));
  PaddingSink sink(layout, batch.extents, mask);
  const std::vector<std::byte> ones(4096, std::byte{1});
  for (int64_t left = ValueBytes(layout.field, batch.rows, batch.extents);
       left > 0; left -= std::ssize(ones)) {
    sink.Write(Bytes(ones).first(std::min(left, std::ssize(ones))));
  }
  sink.Finish();
  return mask;
}

}  // namespace

absl::StatusOr<Tensor> BatchField::Lengths() const {
  JAGFEED_ASSIGN_OR_RETURN(Tensor lengths,
                           Tensor::Allocate(DType::kInt64, {rows}));
  const Tokens tokens(*this);
  for (int64_t row = 0; row < rows; ++row) {
    lengths.elements<int64_t>()[row] = tokens.Length(row);
  }
  return lengths;
}

absl::StatusOr<Tensor> BatchField::Shapes() const {
  return RowShapes(layout->field.shape, rows, extents);
}

absl::StatusOr<Tensor> BatchField::Mask() const {
  if (layout->Is(Layout::kPadded)) return PaddedMask(*this);
  return Tokens(*this).Paint<bool>(
      DType::kBool,
      [](int64_t, std::span<bool> row) { std::ranges::fill(row, true); });
}

absl::StatusOr<Tensor> BatchField::PositionIds() const {
  return Tokens(*this).Paint<int64_t>(
      DType::kInt64, [](int64_t, std::span<int64_t> row) {
        std::iota(row.begin(), row.end(), int64_t{0});
      });
}

absl::StatusOr<Tensor> BatchField::SegmentIds() const {
  return Tokens(*this).Paint<int32_t>(
      DType::kInt32, [](int64_t number, std::span<int32_t> segment) {
        std::ranges::fill(segment, number);
      });
}

absl::StatusOr<Tensor> BatchField::CuSeqlens() const {
  const Tokens tokens(*this);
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

absl::StatusOr<const BatchField*> Batch::Find(absl::string_view name) const {
  for (const BatchField& field : fields) {
    if (field.layout->field.name == name) return &field;
  }
  return NotFound("the batch has no field ", Quoted(name));
}

}  // namespace jagfeed
