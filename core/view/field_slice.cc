#include "jagfeed/core/view/field_slice.h"

#include <utility>
#include <vector>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

absl::StatusOr<int64_t> CountElements(const ResolvedView& view) {
  const Field& field = view.schema()[0];
  if (field.shape.varying_axes() == 0) {
    return field.shape.WithFirstAxis(view.rows()).ElementCount();
  }
  int64_t bytes = 0;
  JAGFEED_RETURN_IF_ERROR(view.ForEachBlock([&](RowIds rows) {
    bytes = SaturatingAdd(bytes, ValueBytes(field, std::ssize(rows),
                                            view.source(0).Extents(rows)));
    return absl::OkStatus();
  }));
  return bytes / SizeOf(field.dtype);
}

}  // namespace

absl::StatusOr<FieldSlice> FieldSlice::Create(const ResolvedView& whole,
                                              const std::string& field,
                                              const Subscript& subscript) {
  JAGFEED_ASSIGN_OR_RETURN(ResolvedView view, whole.Apply(FieldsOp{{field}}));
  absl::StatusOr<Slicing> slicing = Slicing::Resolve(
      subscript, view.schema()[0].shape.WithFirstAxis(view.rows()));
  JAGFEED_RETURN_IF_ERROR(InField(slicing.status(), field));

  // New axes change no value's place, so only the result's shape has them.
  const Index rows = slicing->indices.front();
  const Subscript in_row(slicing->indices.begin() + 1, slicing->indices.end());
  JAGFEED_ASSIGN_OR_RETURN(view, view.Apply(RangeOp{rows}));
  const TransformOp cut = {{{field, Col(field)[in_row]}}};
  JAGFEED_ASSIGN_OR_RETURN(view, view.Apply(cut));

  Shape shape = std::move(slicing->shape);
  if (rows.kind == Index::Kind::kAt) {
    int64_t row_id = 0;
    view.FindRows({&row_id, 1});
    shape = shape.WithExtents(view.source(0).Extents({&row_id, 1}).data());
  } else if (shape.varying_axes() > 0 && slicing->origins[0] == Slicing::kNew) {
    return InField(InvalidArgument("a new axis cannot come before the rows "
                                   "while they differ in shape"),
                   field);
  }
  JAGFEED_ASSIGN_OR_RETURN(const int64_t elements, CountElements(view));
  return FieldSlice{
      std::move(view), std::move(shape), elements, {FieldsOp{{field}}, cut}};
}

}  // namespace jagfeed
