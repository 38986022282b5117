#include "jagfeed/core/collate/collate.h"

#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/padding_sink.h"

namespace jagfeed {
namespace {

class MappedRows final : public RowSource {
 public:
  explicit MappedRows(const ResolvedView& view) : view_(view) {}

  absl::StatusOr<std::vector<int64_t>> Measure(int field,
                                               RowIds row_ids) override {
    return view_.source(field).Extents(row_ids);
  }

  absl::Status Read(int field, RowIds row_ids, ValueSink& sink) override {
    return view_.source(field).Read(row_ids, sink);
  }

 private:
  const ResolvedView& view_;
};

absl::Status CollateField(int index, RowIds row_ids, RowSource& source,
                          BatchField& out) {
  const FieldLayout& layout = *out.layout;
  out.rows = std::ssize(row_ids);
  JAGFEED_ASSIGN_OR_RETURN(out.extents, source.Measure(index, row_ids));
  JAGFEED_RETURN_IF_ERROR(layout.CheckFit(row_ids, out.extents));
  JAGFEED_ASSIGN_OR_RETURN(Shape shape,
                           layout.BatchShape(out.rows, out.extents));
  JAGFEED_ASSIGN_OR_RETURN(
      out.values, Tensor::Allocate(layout.field.dtype, std::move(shape)));
  PaddingSink sink(layout, out.extents, out.values);
  JAGFEED_RETURN_IF_ERROR(source.Read(index, row_ids, sink));
  sink.Finish();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                              RowSource& source) {
  Batch batch = {.fields = std::vector<BatchField>(layout->size()),
                 .row_ids = std::move(step.row_ids),
                 .step_rows = step.step_rows,
                 .step_tokens = step.step_tokens};
  for (int index = 0; index < std::ssize(*layout); ++index) {
    BatchField& field = batch.fields[index];
    field.layout = {layout, &(*layout)[index]};
    JAGFEED_RETURN_IF_ERROR(
        InField(CollateField(index, batch.row_ids, source, field),
                field.layout->field.name));
  }
  return batch;
}

absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                              const ResolvedView& view) {
  MappedRows source(view);
  return Collate(layout, std::move(step), source);
}

absl::Status CheckAllRowsFit(const BatchLayout& layout,
                             const ResolvedView& view) {
  for (int index = 0; index < std::ssize(*layout); ++index) {
    const FieldLayout& field = (*layout)[index];
    if (field.pad_to.empty()) continue;
    JAGFEED_RETURN_IF_ERROR(InField(view.ForEachBlock([&](RowIds rows) {
      return field.CheckFit(rows, view.source(index).Extents(rows));
    }),
                                    field.field.name));
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
