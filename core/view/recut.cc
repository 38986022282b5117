#include "jagfeed/core/view/recut.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/lengths.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

// [0, then the running total of count(length) over the view's rows].
absl::StatusOr<Buffer> RunningTotal(const ResolvedView& view,
                                    const Lengths& lengths,
                                    absl::string_view advice, auto count) {
  JAGFEED_ASSIGN_OR_RETURN(
      Buffer totals, Buffer::Allocate((view.rows() + 1) * sizeof(int64_t)));
  int64_t* total = totals.span<int64_t>().data();
  *total = 0;
  JAGFEED_RETURN_IF_ERROR(view.ForEachBlock([&](RowIds rows) {
    for (const int64_t length : lengths.Of(rows)) {
      total[1] = SaturatingAdd(total[0], count(length));
      ++total;
    }
    return lengths.CheckEqual(rows, advice);
  }));
  if (*total == kSaturated) return InvalidArgument("its lengths overflow");
  return totals;
}

absl::Status CheckCuttable(const Field& field) {
  if (field.shape.rank() > 0 &&
      field.shape.WithoutFirstAxis().varying_axes() == 0) {
    return absl::OkStatus();
  }
  return InvalidArgument("field ", Quoted(field.name), " has shape ",
                         field.shape.ToString(),
                         ", and rows can be cut only on a first axis, with the "
                         "others fixed; leave it out with fields(), or tell "
                         "chunk which fields to split");
}

// The view with `rows` new rows. The fields in `lengths` are cut as `cutter`
// says, and the others are repeated.
ResolvedView Recut(const ResolvedView& view, const Lengths& lengths,
                   int64_t rows, const Cutter& cutter, bool joins,
                   const Buffer& table) {
  Schema schema = view.schema();
  std::vector<Pipeline> pipelines;
  for (int field = 0; field < std::ssize(schema); ++field) {
    const Pipeline& old = view.pipeline(field);
    const SourcePtr source = std::ranges::count(lengths.fields(), field) > 0
                                 ? Pieced(old.unconverted(), cutter, joins)
                                 : Repeated(old.unconverted(), cutter);
    schema[field].shape = source->shape();
    pipelines.emplace_back(source, old.conversion());
  }
  std::vector<Buffer> memory = view.memory();
  memory.push_back(table);
  return {rows, std::move(schema), std::move(pipelines), std::move(memory)};
}

}  // namespace

absl::StatusOr<ResolvedView> Chunk(const ResolvedView& view,
                                   const ChunkOp& op) {
  const int64_t size = op.length;
  if (size < 1) return InvalidArgument("a chunk's length must be at least 1");
  JAGFEED_ASSIGN_OR_RETURN(const Lengths lengths,
                           Lengths::Create(view, op.fields));
  for (const int field : lengths.fields()) {
    JAGFEED_RETURN_IF_ERROR(CheckCuttable(view.schema()[field]));
  }
  JAGFEED_ASSIGN_OR_RETURN(
      const Buffer table,
      RunningTotal(view, lengths, "name the fields to chunk together",
                   [size](int64_t length) {
                     return std::max<int64_t>(1, CeilDivide(length, size));
                   }));
  const auto firsts = table.span<const int64_t>();

  const auto cutter = std::make_shared<CutFunction>([=](RowIds chunks) {
    Pieces pieces;
    for (const int64_t chunk : chunks) {
      const int64_t position = LastNotAbove(firsts, chunk);
      pieces.Add(position, (chunk - firsts[position]) * size, size);
      pieces.EndRow();
    }
    view.FindRows(pieces.rows);
    const std::vector<int64_t> whole = lengths.Of(pieces.rows);
    for (size_t i = 0; i < whole.size(); ++i) {
      pieces.ranges[i].count =
          std::min(size, whole[i] - pieces.ranges[i].start);
    }
    return pieces;
  });
  return Recut(view, lengths, firsts.back(), cutter, /*joins=*/false, table);
}

absl::StatusOr<ResolvedView> CutWindows(const ResolvedView& view,
                                        const WindowsOp& op) {
  const int64_t size = op.length;
  if (op.overlap < 0 || op.overlap >= size) {
    return InvalidArgument("windows of length ", size, " cannot overlap by ",
                           op.overlap);
  }
  std::vector<std::string> names;
  for (const Field& field : view.schema()) {
    JAGFEED_RETURN_IF_ERROR(CheckCuttable(field));
    JAGFEED_RETURN_IF_ERROR(CheckRowSize(
        field.dtype, field.shape.WithoutFirstAxis().WithFirstAxis(size)));
    names.push_back(field.name);
  }
  JAGFEED_ASSIGN_OR_RETURN(const Lengths lengths, Lengths::Create(view, names));
  JAGFEED_ASSIGN_OR_RETURN(
      const Buffer table,
      RunningTotal(view, lengths, "windows need fields of one length",
                   std::identity()));
  const auto starts = table.span<const int64_t>();
  const int64_t tokens = starts.back();
  const int64_t stride = size - op.overlap;

  const auto cutter = std::make_shared<CutFunction>([=](RowIds windows) {
    Pieces pieces;
    for (const int64_t window : windows) {
      int64_t at = window * stride;
      const int64_t end = at + std::min(size, tokens - at);
      for (int64_t position = LastNotAbove(starts, at); at < end; ++position) {
        const int64_t count = std::min(end, starts[position + 1]) - at;
        if (count > 0) pieces.Add(position, at - starts[position], count);
        at += count;
      }
      pieces.EndRow();
    }
    view.FindRows(pieces.rows);
    return pieces;
  });
  // The last window is the first that reaches the end.
  const int64_t count =
      tokens == 0 ? 0
                  : 1 + CeilDivide(std::max<int64_t>(tokens - size, 0), stride);
  return Recut(view, lengths, count, cutter, /*joins=*/true, table);
}

}  // namespace jagfeed
