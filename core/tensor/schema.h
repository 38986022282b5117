#ifndef JAGFEED_CORE_TENSOR_SCHEMA_H_
#define JAGFEED_CORE_TENSOR_SCHEMA_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/tensor/dtype.h"
#include "jagfeed/core/tensor/shape.h"

namespace jagfeed {

// A column of a dataset. Each of its rows is a dense tensor.
struct Field {
  int64_t cell_bytes() const { return shape.CellElements() * SizeOf(dtype); }
  bool length_varies() const { return shape.rank() > 0 && shape[0] == kVaries; }

  friend bool operator==(const Field&, const Field&) = default;

  std::string name;
  DType dtype = DType::kUint8;
  Shape shape = {};  // Of one row.
};

using Schema = std::vector<Field>;

// Checks names, ranks and sizes against the limits.
absl::Status CheckSchema(const Schema& schema);
absl::Status CheckFieldShape(DType dtype, const Shape& shape);

// Checks that a dataset's or field's name is short, and one line of text.
absl::Status CheckName(absl::string_view name);

// The size to hold against a limit. An empty axis counts as 1, or it would
// excuse any size on the others.
int64_t BoundingBytes(DType dtype, const Shape& shape);

// Checks the size of a row of this shape, which has no varying axis.
absl::Status CheckRowSize(DType dtype, const Shape& shape);

// Checks that a row of this shape, in which axes may vary, suits the field.
absl::Status CheckRowShape(const Field& field, const Shape& shape);

// The field's index, or NOT_FOUND with the names that exist.
absl::StatusOr<int> FindField(const Schema& schema, absl::string_view name);
// The same with INVALID_ARGUMENT, for a name that is a key among arguments.
absl::StatusOr<int> FindArgumentField(const Schema& schema,
                                      absl::string_view name);

// The bytes in `rows` rows of the field, which have these extents.
int64_t ValueBytes(const Field& field, int64_t rows,
                   std::span<const int64_t> extents);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_SCHEMA_H_
