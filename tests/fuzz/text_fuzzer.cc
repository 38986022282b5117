// Shapes and subscripts, as text.

#include "fuzz/fuzzer.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/core/tensor/subscript.h"

namespace jagfeed {
namespace {

bool FuzzShape(absl::string_view text) {
  const absl::StatusOr<Shape> shape = Shape::Parse(text);
  if (!shape.ok()) return false;
  Require(Shape::Parse(shape->ToString()) == shape, "a shape reads back");
  shape->ElementCount().IgnoreError();
  CheckFieldShape(DType::kInt64, *shape).IgnoreError();
  return true;
}

bool FuzzSubscript(absl::string_view text) {
  const absl::StatusOr<Subscript> subscript = ParseSubscript(text);
  if (!subscript.ok()) return false;
  const Shape shape = {7, int64_t{1} << 32, 1, 0};
  const absl::StatusOr<Slicing> slicing = Slicing::Resolve(*subscript, shape);
  if (!slicing.ok()) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [start, step, count] =
        slicing->indices[axis].Resolve(shape[axis]);
    if (count == 0) continue;
    for (const int64_t place : {start, start + (count - 1) * step}) {
      Require(0 <= place && place < shape[axis], "a slice stays in its axis");
    }
  }
  return true;
}

}  // namespace

std::vector<std::string> Seeds() {
  return {"()",
          "(-1,)",
          " ( 2, -1, 9223372036854775807 ) ",
          "[10:2:-2, ..., None]",
          "-1, 4294967295, ::",
          "-9223372036854775808:9223372036854775807, ::-9223372036854775808"};
}

bool Fuzz(absl::string_view input) {
  return FuzzShape(input) || FuzzSubscript(input);
}

}  // namespace jagfeed
