#include "jagfeed/core/tensor/ragged.h"

#include <memory>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::StatusOr<Ragged> Ragged::FromTensor(Tensor tensor) {
  if (tensor.shape.rank() == 0) {
    return InvalidArgument("expected an axis of rows, not a single value");
  }
  return Ragged{
      tensor.dtype, std::move(tensor.shape), {}, std::move(tensor.buffer)};
}

absl::StatusOr<Ragged> Ragged::FromOffsets(Tensor values,
                                           std::span<const int64_t> offsets) {
  JAGFEED_ASSIGN_OR_RETURN(Ragged ragged, FromTensor(std::move(values)));
  const int64_t length = ragged.shape[0];
  if (offsets.empty() || offsets.front() != 0) {
    return InvalidArgument("offsets must start with 0");
  }
  if (offsets.back() != length) {
    return InvalidArgument("offsets end at ", offsets.back(),
                           ", but there are ", length, " values");
  }
  const int64_t rows = std::ssize(offsets) - 1;
  ragged.extents.resize(rows);
  for (int64_t row = 0; row < rows; ++row) {
    if (offsets[row + 1] < offsets[row]) {
      return InvalidArgument("row ", row, ": offsets decrease from ",
                             offsets[row], " to ", offsets[row + 1]);
    }
    ragged.extents[row] = offsets[row + 1] - offsets[row];
  }
  ragged.shape[0] = kVaries;
  ragged.shape = ragged.shape.WithFirstAxis(rows);
  return ragged;
}

bool Ragged::IsConsistent() const {
  const int axes = shape.varying_axes();
  if (axes == 0) {
    return SaturatingMultiply(shape.ElementCount().value_or(-1),
                              SizeOf(dtype)) == values.size();
  }
  const Field rows = {"", dtype, shape.WithoutFirstAxis()};
  return CheckFieldShape(dtype, rows.shape).ok() &&
         std::ssize(extents) == SaturatingMultiply(shape[0], axes) &&
         ValueBytes(rows, shape[0], extents) == values.size();
}

absl::Status RaggedBuilder::Add(DType dtype, Bytes elements) {
  const int64_t count = std::ssize(elements) / SizeOf(dtype);
  return Cast(dtype, elements.data(), count, field_.dtype, Extend(count));
}

absl::Status RaggedBuilder::Add(Scalar element) {
  return StoreScalar(element, field_.dtype, Extend(1));
}

absl::Status RaggedBuilder::EndRow(const Shape& shape) {
  JAGFEED_RETURN_IF_ERROR(CheckRowShape(field_, shape));
  JAGFEED_RETURN_IF_ERROR(CheckRowSize(field_.dtype, shape));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (field_.shape[axis] == kVaries) extents_.push_back(shape[axis]);
  }
  ++rows_;
  return absl::OkStatus();
}

void RaggedBuilder::Rewind(Size size) {
  rows_ = size.rows;
  extents_.resize(size.rows * field_.shape.varying_axes());
  values_.resize(size.bytes);
}

Ragged RaggedBuilder::Finish() && {
  auto owner = std::make_shared<std::vector<std::byte>>(std::move(values_));
  return {field_.dtype, field_.shape.WithFirstAxis(rows_), std::move(extents_),
          Buffer({owner, owner->data()}, std::ssize(*owner))};
}

std::byte* RaggedBuilder::Extend(int64_t count) {
  const size_t used = values_.size();
  values_.resize(used + count * SizeOf(field_.dtype));
  return values_.data() + used;
}

}  // namespace jagfeed
