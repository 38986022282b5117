#include "jagfeed/core/collate/collate.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/parallel.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/padding_sink.h"
#include "jagfeed/core/view/lengths.h"

namespace jagfeed {
namespace {

class MappedRows final : public RowSource {
 public:
  explicit MappedRows(const ResolvedView& view) : view_(view) {}

  absl::StatusOr<std::vector<int64_t>> Measure(int field,
                                               RowIds row_ids) override {
    return view_.source(field).Extents(row_ids);
  }

  absl::StatusOr<Cuts> FindCuts(int field, RowIds row_ids) override {
    const FieldSource& source = view_.source(field);
    return source.has_cuts() ? source.FindCuts(row_ids) : Cuts();
  }

  absl::Status Read(int field, RowIds row_ids, ValueSink& sink) override {
    return view_.source(field).Read(row_ids, sink);
  }

  const Conversion& conversion(int /*field*/) const override { return none_; }

 private:
  const ResolvedView& view_;
  const Conversion none_{DType::kUint8};
};

absl::Status ArrangeField(int index, RowIds row_ids, int64_t least_packs,
                          RowSource& source, FieldFiller fill,
                          BatchField& out) {
  const FieldLayout& layout = *out.layout;
  out.rows = std::ssize(row_ids);
  JAGFEED_ASSIGN_OR_RETURN(out.extents, source.Measure(index, row_ids));
  JAGFEED_ASSIGN_OR_RETURN(out.cuts, source.FindCuts(index, row_ids));
  JAGFEED_RETURN_IF_ERROR(layout.CheckFit(row_ids, out.extents));

  // From here on, a pack is just a row to be padded.
  const bool packed = layout.Is(Layout::kPacked);
  std::vector<int64_t> packs;
  if (packed) packs = FillPacks(out.extents, layout.pack_length, least_packs);
  const std::span<const int64_t> extents = packed ? packs : out.extents;
  out.values.dtype = layout.field.dtype;
  JAGFEED_ASSIGN_OR_RETURN(
      out.values.shape,
      layout.BatchShape(packed ? std::ssize(packs) : out.rows, extents));
  return fill(index, row_ids, extents, out);
}

absl::Status Fill(const FieldLayout& layout, std::span<const int64_t> extents,
                  const Tensor& output, const Conversion& conversion,
                  absl::FunctionRef<absl::Status(ValueSink&)> read) {
  PaddingSink padding(layout, extents, output);
  JAGFEED_RETURN_IF_ERROR(WriteConverted(conversion, padding, read));
  padding.Finish();
  return absl::OkStatus();
}

constexpr int64_t kPartBytes = 512 << 10;

// Fills a large batch as several small ones, of whole rows, that lie end to
// end.
absl::Status FillInParts(const BatchField& field,
                         std::span<const int64_t> extents,
                         const Conversion& conversion, const RunList& runs) {
  struct Bound {
    int64_t row;
    int64_t index;  // On the output's first axis.
    int64_t input;  // In bytes.
  };
  const Tensor& values = field.values;
  const Shape& row_shape = field.layout->field.shape;
  const int64_t axes = row_shape.varying_axes();
  const int64_t cell_bytes =
      row_shape.CellElements() * SizeOf(conversion.input());
  const int64_t index_bytes = values.buffer.size() / values.shape[0];
  const bool ragged = field.layout->Is(Layout::kRagged);
  const int64_t rows = ragged ? field.rows : values.shape[0];

  std::vector<Bound> bounds = {{0, 0, 0}};
  for (Bound at = bounds[0]; at.row < rows;) {
    const int64_t cells = CellCount(extents.subspan(at.row * axes, axes));
    at = {at.row + 1, at.index + (ragged ? cells : 1),
          at.input + cells * cell_bytes};
    if (at.row == rows ||
        (at.index - bounds.back().index) * index_bytes >= kPartBytes) {
      bounds.push_back(at);
    }
  }
  return ParallelFor(std::ssize(bounds) - 1, [&](int64_t number) {
    const Bound first = bounds[number];
    const Bound end = bounds[number + 1];
    Tensor part = {values.dtype, values.shape};
    part.shape[0] = end.index - first.index;
    part.buffer = Buffer::Borrow(values.buffer.span().subspan(
        first.index * index_bytes, part.shape[0] * index_bytes));
    return Fill(*field.layout, extents.subspan(first.row * axes), part,
                conversion, [&](ValueSink& sink) {
                  return runs.Play(first.input, end.input, sink);
                });
  });
}

}  // namespace

absl::StatusOr<Batch> Arrange(const BatchLayout& layout, Step step,
                              RowSource& source, FieldFiller fill) {
  Batch batch = {.fields = std::vector<BatchField>(layout->size()),
                 .row_ids = std::move(step.row_ids),
                 .step_rows = step.step_rows,
                 .step_tokens = step.step_tokens};
  for (int index = 0; index < std::ssize(*layout); ++index) {
    BatchField& field = batch.fields[index];
    field.layout = {layout, &(*layout)[index]};
    JAGFEED_RETURN_IF_ERROR(
        InField(ArrangeField(index, batch.row_ids, step.least_packs, source,
                             fill, field),
                field.layout->field.name));
  }
  return batch;
}

absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                              RowSource& source) {
  const auto fill = [&](int index, RowIds row_ids,
                        std::span<const int64_t> extents, BatchField& field) {
    Tensor& values = field.values;
    JAGFEED_ASSIGN_OR_RETURN(values,
                             Tensor::Allocate(values.dtype, values.shape));
    const Conversion& conversion = source.conversion(index);
    if (values.buffer.size() >= 4 * kPartBytes) {
      JAGFEED_ASSIGN_OR_RETURN(const RunList* runs, source.Locate(index));
      if (runs != nullptr)
        return FillInParts(field, extents, conversion, *runs);
    }
    return Fill(
        *field.layout, extents, values, conversion,
        [&](ValueSink& sink) { return source.Read(index, row_ids, sink); });
  };
  return Arrange(layout, std::move(step), source, fill);
}

absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                              const ResolvedView& view) {
  MappedRows source(view);
  return Collate(layout, std::move(step), source);
}

absl::Status CheckRowsFit(const BatchLayout& layout, const ResolvedView& view,
                          RowIds row_ids) {
  for (int index = 0; index < std::ssize(*layout); ++index) {
    const FieldLayout& field = (*layout)[index];
    if (field.pad_to.empty()) continue;
    JAGFEED_RETURN_IF_ERROR(
        InField(field.CheckFit(row_ids, view.source(index).Extents(row_ids)),
                field.field.name));
  }
  if (layout->front().layout != Layout::kPacked) return absl::OkStatus();
  JAGFEED_ASSIGN_OR_RETURN(const Lengths lengths, Lengths::Create(view));
  return lengths.CheckEqual(row_ids,
                            "the packed layout needs fields of one length");
}

absl::Status CheckAllRowsFit(const BatchLayout& layout,
                             const ResolvedView& view) {
  const auto bounded = [](const FieldLayout& field) {
    return !field.pad_to.empty();
  };
  if (std::ranges::none_of(*layout, bounded)) return absl::OkStatus();
  return view.ForEachBlock(
      [&](RowIds rows) { return CheckRowsFit(layout, view, rows); });
}

}  // namespace jagfeed
