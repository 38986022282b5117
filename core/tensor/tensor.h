#ifndef JAGFEED_CORE_TENSOR_TENSOR_H_
#define JAGFEED_CORE_TENSOR_TENSOR_H_

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/core/tensor/device.h"
#include "jagfeed/core/tensor/dtype.h"
#include "jagfeed/core/tensor/shape.h"

namespace jagfeed {

// A dense array in row-major order. Copies share the elements.
struct Tensor {
  // The elements are not initialised.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);

  // Itself, or a copy if it is on a GPU.
  absl::StatusOr<Tensor> ToHost() const;

  // Precondition: T is the dtype's C++ type.
  template <typename T>
  std::span<T> elements() const {
    return buffer.span<T>();
  }

  DType dtype = DType::kUint8;
  Shape shape;
  Buffer buffer = {};
  // Set if the buffer is on a GPU, where the host cannot read it.
  std::shared_ptr<GpuMemory> gpu = nullptr;
};

// int64 [rows, rank]: the shapes of rows that have these extents.
absl::StatusOr<Tensor> RowShapes(const Shape& row_shape, int64_t rows,
                                 std::span<const int64_t> extents);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_TENSOR_H_
