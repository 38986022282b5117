#include "jagfeed/core/tensor/tensor.h"

#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape) {
  JAGFEED_ASSIGN_OR_RETURN(const int64_t count, shape.ElementCount());
  JAGFEED_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(SaturatingMultiply(
                                              count, SizeOf(dtype))));
  return Tensor{dtype, std::move(shape), std::move(buffer)};
}

absl::StatusOr<Tensor> Tensor::ToHost() const {
  if (gpu == nullptr) return *this;
  JAGFEED_ASSIGN_OR_RETURN(Tensor copy, Allocate(dtype, shape));
  JAGFEED_RETURN_IF_ERROR(gpu->Download(buffer.span(), copy.buffer.data()));
  return copy;
}

absl::StatusOr<Tensor> RowShapes(const Shape& row_shape, int64_t rows,
                                 std::span<const int64_t> extents) {
  JAGFEED_ASSIGN_OR_RETURN(
      Tensor shapes, Tensor::Allocate(DType::kInt64, {rows, row_shape.rank()}));
  row_shape.Expand(extents, shapes.elements<int64_t>());
  return shapes;
}

}  // namespace jagfeed
