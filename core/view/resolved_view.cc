#include "jagfeed/core/view/resolved_view.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/view/filter.h"
#include "jagfeed/core/view/permutation.h"
#include "jagfeed/core/view/recut.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

absl::Status CheckPermutation(std::span<const int64_t> positions,
                              int64_t rows) {
  constexpr const char* kHint = "; to repeat or leave out rows, use select";
  if (std::ssize(positions) != rows) {
    return InvalidArgument("a permutation of ", rows, " rows cannot have ",
                           positions.size(), " entries", kHint);
  }
  std::vector<bool> seen(rows);
  for (const int64_t position : positions) {
    if (position < 0 || position >= rows) {
      return InvalidArgument("a permutation of ", rows, " rows cannot hold ",
                             position);
    }
    if (seen[position]) {
      return InvalidArgument("the permutation repeats ", position, kHint);
    }
    seen[position] = true;
  }
  return absl::OkStatus();
}

JAGFEED_VECTORIZED void CountFrom(int64_t first, std::span<int64_t> out) {
  for (int64_t& position : out) position = first++;
}

}  // namespace

ResolvedView::ResolvedView(const Snapshot& snapshot)
    : rows_(snapshot.rows), schema_(snapshot.manifest->schema) {
  for (int field = 0; field < std::ssize(schema_); ++field) {
    pipelines_.emplace_back(Stored(snapshot, field));
  }
}

absl::StatusOr<ResolvedView> ResolvedView::Apply(const Operation& operation,
                                                 int64_t epoch) const {
  ResolvedView view = *this;
  JAGFEED_RETURN_IF_ERROR(std::visit(
      [&](const auto& op) { return view.Change(op, epoch); }, operation));
  if (view.rows_ > kMaxViewRows) {
    return ResourceExhausted("a view may have ", kMaxViewRows, " rows");
  }
  return view;
}

absl::Status ResolvedView::Change(const ShuffleOp& op, int64_t /*epoch*/) {
  // Its key differs from those of a loader's epochs with the same seed.
  Reorder(rows_,
          [permutation = std::make_shared<Permutation>(rows_, Mix(op.seed, 2))](
              std::span<int64_t> positions) { permutation->Apply(positions); });
  return absl::OkStatus();
}

absl::Status ResolvedView::Change(const SelectOp& op, int64_t /*epoch*/) {
  const auto positions = op.positions.span<const int64_t>();
  JAGFEED_RETURN_IF_ERROR(op.is_permutation ? CheckPermutation(positions, rows_)
                                            : CheckPositions(positions));
  memory_.push_back(op.positions);
  Reorder(std::ssize(positions), [positions](std::span<int64_t> indices) {
    for (int64_t& index : indices) index = positions[index];
  });
  return absl::OkStatus();
}

absl::Status ResolvedView::Change(const RangeOp& op, int64_t /*epoch*/) {
  JAGFEED_ASSIGN_OR_RETURN(const Slicing slicing,
                           Slicing::Resolve({op.rows}, {rows_}));
  const AxisRange range = slicing.indices[0].Resolve(rows_);
  if (range.start == 0 && range.step == 1) {
    rows_ = range.count;
    return absl::OkStatus();
  }
  Reorder(range.count, [range](std::span<int64_t> positions) {
    for (int64_t& at : positions) at = range.start + at * range.step;
  });
  return absl::OkStatus();
}

absl::Status ResolvedView::Change(const FieldsOp& op, int64_t /*epoch*/) {
  const Schema schema = std::exchange(schema_, {});
  const std::vector<Pipeline> pipelines = std::exchange(pipelines_, {});
  for (const std::string& name : op.names) {
    JAGFEED_ASSIGN_OR_RETURN(const int index, FindField(schema, name));
    schema_.push_back(schema[index]);
    pipelines_.push_back(pipelines[index]);
  }
  return CheckSchema(schema_);
}

absl::Status ResolvedView::Change(const FilterOp& op, int64_t epoch) {
  JAGFEED_ASSIGN_OR_RETURN(const Pipeline condition,
                           Compile(op.condition, schema_, pipelines_, epoch));
  JAGFEED_ASSIGN_OR_RETURN(KeptPositions found,
                           KeptPositions::Find(*this, *condition.source()));
  const auto kept = std::make_shared<KeptPositions>(std::move(found));
  memory_.push_back(kept->memory());
  Reorder(kept->size(),
          [kept](std::span<int64_t> indices) { kept->Apply(indices); });
  return absl::OkStatus();
}

absl::Status ResolvedView::Change(const TransformOp& op, int64_t epoch) {
  const Schema schema = schema_;
  const std::vector<Pipeline> pipelines = pipelines_;
  std::set<absl::string_view> names;
  for (const auto& [name, expression] : op.fields) {
    if (!names.insert(name).second) {
      return InvalidArgument("field ", Quoted(name), " appears twice");
    }
    const auto pipeline = Compile(expression, schema, pipelines, epoch);
    JAGFEED_RETURN_IF_ERROR(InField(pipeline.status(), name));
    const FieldSource& source = *pipeline->source();
    if (source.needs_check()) {
      JAGFEED_RETURN_IF_ERROR(InField(
          ForEachBlock([&](RowIds rows) { return source.Check(rows); }), name));
    }
    Field field = {name, source.dtype(), source.shape()};
    if (const absl::StatusOr<int> index = FindField(schema, name); index.ok()) {
      schema_[*index] = std::move(field);
      pipelines_[*index] = *pipeline;
    } else {
      schema_.push_back(std::move(field));
      pipelines_.push_back(*pipeline);
    }
  }
  return CheckSchema(schema_);
}

absl::Status ResolvedView::Change(const ChunkOp& op, int64_t /*epoch*/) {
  JAGFEED_ASSIGN_OR_RETURN(*this, Chunk(*this, op));
  return absl::OkStatus();
}

absl::Status ResolvedView::Change(const WindowsOp& op, int64_t /*epoch*/) {
  JAGFEED_ASSIGN_OR_RETURN(*this, CutWindows(*this, op));
  return absl::OkStatus();
}

void ResolvedView::Reorder(int64_t rows, Mapping to_old) {
  rows_ = rows;
  mappings_.push_back(std::move(to_old));
}

absl::Status ResolvedView::CheckPositions(
    std::span<const int64_t> positions) const {
  for (const int64_t position : positions) {
    if (position < 0 || position >= rows_) {
      return OutOfRange("row ", position, " is out of range for ", rows_,
                        " rows");
    }
  }
  return absl::OkStatus();
}

void ResolvedView::FindRows(std::span<int64_t> positions) const {
  for (auto it = mappings_.rbegin(); it != mappings_.rend(); ++it) {
    (*it)(positions);
  }
}

void ResolvedView::FindRows(int64_t first, std::span<int64_t> row_ids) const {
  CountFrom(first, row_ids);
  FindRows(row_ids);
}

absl::Status ResolvedView::CheckScannable() const {
  if (rows_ <= kMaxScannedRows) return absl::OkStatus();
  return ResourceExhausted("this takes a pass over ", rows_,
                           " rows, and the limit is ", kMaxScannedRows);
}

absl::Status ResolvedView::ForEachBlock(
    int64_t first, int64_t end,
    absl::FunctionRef<absl::Status(RowIds)> visit) const {
  JAGFEED_RETURN_IF_ERROR(CheckScannable());
  for (std::vector<int64_t> row_ids; first < end; first += kBlockRows) {
    JAGFEED_RETURN_IF_ERROR(CheckCallerPresent());
    row_ids.resize(std::min(kBlockRows, end - first));
    FindRows(first, row_ids);
    JAGFEED_RETURN_IF_ERROR(visit(row_ids));
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
