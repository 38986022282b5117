#ifndef JAGFEED_CORE_TENSOR_RAGGED_H_
#define JAGFEED_CORE_TENSOR_RAGGED_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/tensor/cast.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/core/tensor/tensor.h"

namespace jagfeed {

// Rows of one field, end to end with no padding. If no axis varies, this is a
// dense tensor.
struct Ragged {
  // Row i is tensor[i].
  static absl::StatusOr<Ragged> FromTensor(Tensor tensor);
  // Row i is values[offsets[i]:offsets[i + 1]]. The rows must cover `values`.
  static absl::StatusOr<Ragged> FromOffsets(Tensor values,
                                            std::span<const int64_t> offsets);

  // Whether the shape and the extents describe just these values.
  bool IsConsistent() const;

  DType dtype = DType::kUint8;
  Shape shape;                   // (rows, ...row shape), with kVaries.
  std::vector<int64_t> extents;  // Row by row.
  Buffer values;
};

// Gathers rows one at a time, converting them to a field's dtype. After an
// error, call Rewind.
class RaggedBuilder {
 public:
  explicit RaggedBuilder(Field field) : field_(std::move(field)) {}

  // Each adds elements to the current row.
  absl::Status Add(DType dtype, Bytes elements);
  absl::Status Add(Scalar element);
  // Ends the current row, which has this shape.
  absl::Status EndRow(const Shape& shape);

  struct Size {
    int64_t rows;
    int64_t bytes;
  };
  Size size() const { return {rows_, std::ssize(values_)}; }
  // Goes back to a size that it had between rows.
  void Rewind(Size size);

  const Field& field() const { return field_; }

  Ragged Finish() &&;

 private:
  // Makes room for `count` elements, and returns it.
  std::byte* Extend(int64_t count);

  Field field_;
  int64_t rows_ = 0;
  std::vector<int64_t> extents_;
  std::vector<std::byte> values_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_RAGGED_H_
