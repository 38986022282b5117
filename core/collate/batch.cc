#include "jagfeed/core/collate/batch.h"

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/marks.h"

namespace jagfeed {

absl::StatusOr<Tensor> BatchField::Lengths() const {
  JAGFEED_ASSIGN_OR_RETURN(Tensor lengths,
                           Tensor::Allocate(DType::kInt64, {rows}));
  for (int64_t row = 0; row < rows; ++row) {
    lengths.elements<int64_t>()[row] = Length(row);
  }
  return lengths;
}

absl::StatusOr<Tensor> BatchField::Shapes() const {
  return RowShapes(layout->field.shape, rows, extents);
}

absl::StatusOr<Tensor> BatchField::Make(Mark mark) const {
  return gpu_marks ? gpu_marks->Make(*this, mark) : MakeMarkOnHost(*this, mark);
}

absl::StatusOr<const BatchField*> Batch::Find(absl::string_view name) const {
  for (const BatchField& field : fields) {
    if (field.layout->field.name == name) return &field;
  }
  return NotFound("the batch has no field ", Quoted(name));
}

}  // namespace jagfeed
