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
        ragged_(axes_ > 0 && !batch.layout->padded()),
        width_(ragged_ || row_shape_.rank() == 0 ? 1 : batch.values.shape[1]) {}

  bool ragged() const { return ragged_; }
  Shape shape() const {
    return ragged_ ? Shape{batch_.values.shape[0]} : Shape{batch_.rows, width_};
  }

  int64_t Length(int64_t row) const {
    const bool varies = axes_ > 0 && row_shape_[0] == kVaries;
    return varies ? batch_.extents[row * axes_] : width_;
  }

  // Calls visit(row, start, length) for each row.
  void ForEachRow(auto visit) const {
    const bool left = batch_.layout->side == PadSide::kLeft;
    for (int64_t row = 0, slot = 0; row < batch_.rows; ++row) {
      const int64_t length = Length(row);
      visit(row, left ? slot + width_ - length : slot, length);
      slot += ragged_ ? length : width_;
    }
  }

  // A tensor that is 0 on padding, and that paint(row, its tokens) fills.
  template <typename T>
  absl::StatusOr<Tensor> Paint(DType dtype, auto paint) const {
    JAGFEED_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, shape()));
    const std::span<T> tokens = tensor.elements<T>();
    std::ranges::fill(tokens, T{});
    ForEachRow([&](int64_t row, int64_t start, int64_t length) {
      paint(row, tokens.subspan(start, length));
    });
    return tensor;
  }

 private:
  const BatchField& batch_;
  const Shape& row_shape_;
  const int axes_;
  const bool ragged_;
  const int64_t width_;  // Of each row's slot, unless ragged.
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
  if (layout->padded()) return PaddedMask(*this);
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
  const Tokens tokens(*this);
  return tokens.Paint<int32_t>(
      DType::kInt32, [&](int64_t index, std::span<int32_t> row) {
        std::ranges::fill(row, tokens.ragged() ? index + 1 : 1);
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
  tokens.ForEachRow([&](int64_t, int64_t start, int64_t length) {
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
