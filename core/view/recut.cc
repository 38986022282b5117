#include "jagfeed/core/view/recut.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/lengths.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

// Calls visit(row id, length) for each of the view's rows.
absl::Status ForEachLength(const ResolvedView& view, const Lengths& lengths,
                           absl::string_view advice, auto visit) {
  return view.ForEachBlock([&](RowIds rows) {
    const std::vector<int64_t> block = lengths.Of(rows);
    for (size_t i = 0; i < rows.size(); ++i) visit(rows[i], block[i]);
    return lengths.CheckEqual(rows, advice);
  });
}

// Has a table of the chunks. Searching for them among the rows would save
// memory, but miss the cache many times for each.
class ChunkCutter final : public Cutter {
 public:
  struct Entry {
    int64_t row;
    int64_t start;
    int64_t length;
  };

  explicit ChunkCutter(std::span<const Entry> table) : table_(table) {}

  Pieces Cut(RowIds rows) const override {
    Pieces pieces;
    for (const int64_t chunk : rows) {
      pieces.Add(table_[chunk].row, table_[chunk].start, table_[chunk].length);
      pieces.EndRow();
    }
    return pieces;
  }
  void Measure(RowIds rows, std::span<int64_t> lengths) const override {
    for (size_t i = 0; i < rows.size(); ++i)
      lengths[i] = table_[rows[i]].length;
  }
  bool joins() const override { return false; }

 private:
  const std::span<const Entry> table_;
};

class WindowCutter final : public Cutter {
 public:
  // `starts` is where each of the view's rows starts among all its tokens, and
  // then their count.
  WindowCutter(ResolvedView view, std::span<const int64_t> starts,
               const WindowsOp& op)
      : view_(std::move(view)),
        starts_(starts),
        size_(op.length),
        stride_(op.length - op.overlap) {}

  // The last window is the first that reaches the end.
  int64_t count() const {
    const int64_t tokens = starts_.back();
    if (tokens == 0) return 0;
    return 1 + CeilDivide(std::max<int64_t>(tokens - size_, 0), stride_);
  }

  Pieces Cut(RowIds rows) const override {
    Pieces pieces;
    for (const int64_t window : rows) {
      int64_t at = window * stride_;
      const int64_t end = at + LengthOf(window);
      for (int64_t position = LastNotAbove(starts_, at); at < end; ++position) {
        const int64_t length = std::min(end, starts_[position + 1]) - at;
        if (length > 0) pieces.Add(position, at - starts_[position], length);
        at += length;
      }
      pieces.EndRow();
    }
    view_.FindRows(pieces.rows);
    return pieces;
  }
  void Measure(RowIds rows, std::span<int64_t> lengths) const override {
    for (size_t i = 0; i < rows.size(); ++i) lengths[i] = LengthOf(rows[i]);
  }
  bool joins() const override { return true; }

 private:
  int64_t LengthOf(int64_t window) const {
    return std::min(size_, starts_.back() - window * stride_);
  }

  const ResolvedView view_;
  const std::span<const int64_t> starts_;
  const int64_t size_;
  const int64_t stride_;
};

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
                   int64_t rows, const CutterPtr& cutter, const Buffer& table) {
  Schema schema = view.schema();
  std::vector<Pipeline> pipelines;
  for (int field = 0; field < std::ssize(schema); ++field) {
    const Pipeline& old = view.pipeline(field);
    const SourcePtr source = std::ranges::count(lengths.fields(), field) > 0
                                 ? Pieced(old.unconverted(), cutter)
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
  // An empty row stays, as one empty chunk.
  const auto chunks_of = [size](int64_t length) {
    return std::max<int64_t>(1, CeilDivide(length, size));
  };
  constexpr const char* kAdvice = "name the fields to chunk together";
  int64_t count = 0;
  JAGFEED_RETURN_IF_ERROR(
      ForEachLength(view, lengths, kAdvice, [&](int64_t, int64_t length) {
        count = SaturatingAdd(count, chunks_of(length));
      }));
  using Entry = ChunkCutter::Entry;
  JAGFEED_ASSIGN_OR_RETURN(
      const Buffer table,
      Buffer::Allocate(SaturatingMultiply(count, sizeof(Entry))));
  auto next = table.span<Entry>().begin();
  JAGFEED_RETURN_IF_ERROR(
      ForEachLength(view, lengths, kAdvice, [&](int64_t row, int64_t length) {
        for (int64_t i = 0, chunks = chunks_of(length); i < chunks; ++i) {
          *next++ = {row, i * size, std::min(size, length - i * size)};
        }
      }));
  return Recut(view, lengths, count,
               std::make_shared<ChunkCutter>(table.span<Entry>()), table);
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
      Buffer::Allocate((view.rows() + 1) * sizeof(int64_t)));
  auto start = table.span<int64_t>().begin();
  *start = 0;
  JAGFEED_RETURN_IF_ERROR(
      ForEachLength(view, lengths, "windows need fields of one length",
                    [&](int64_t, int64_t length) {
                      start[1] = SaturatingAdd(start[0], length);
                      ++start;
                    }));
  if (*start == kSaturated) return InvalidArgument("its lengths overflow");
  const auto cutter =
      std::make_shared<WindowCutter>(view, table.span<int64_t>(), op);
  return Recut(view, lengths, cutter->count(), cutter, table);
}

}  // namespace jagfeed
