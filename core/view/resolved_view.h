#ifndef JAGFEED_CORE_VIEW_RESOLVED_VIEW_H_
#define JAGFEED_CORE_VIEW_RESOLVED_VIEW_H_

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/store/snapshot.h"
#include "jagfeed/core/view/compile.h"
#include "jagfeed/core/view/operation.h"

namespace jagfeed {

// A view, ready to read: a map from positions to row ids, and a source of rows
// for each field. It keeps its snapshot's mappings alive. A value: operations
// give a new one, which shares what it can.
class ResolvedView {
 public:
  explicit ResolvedView(const Snapshot& snapshot);
  // Rows with the ids 0 to rows - 1.
  ResolvedView(int64_t rows, Schema schema, std::vector<Pipeline> pipelines,
               std::vector<Buffer> memory)
      : rows_(rows),
        memory_(std::move(memory)),
        schema_(std::move(schema)),
        pipelines_(std::move(pipelines)) {}

  // Only random crops depend on the epoch.
  absl::StatusOr<ResolvedView> Apply(const Operation& operation,
                                     int64_t epoch = 0) const;

  int64_t rows() const { return rows_; }
  const Schema& schema() const { return schema_; }
  const Pipeline& pipeline(int field) const { return pipelines_[field]; }
  const FieldSource& source(int field) const {
    return *pipelines_[field].source();
  }

  // The tables that it holds, which other views may share.
  const std::vector<Buffer>& memory() const { return memory_; }

  // OUT_OF_RANGE unless every position is in the view.
  absl::Status CheckPositions(std::span<const int64_t> positions) const;
  // Replaces each position, which must be in the view, with its row's id.
  void FindRows(std::span<int64_t> positions) const;
  // The ids of the rows from position `first` on.
  void FindRows(int64_t first, std::span<int64_t> row_ids) const;
  // RESOURCE_EXHAUSTED if a pass over all the rows would take too long.
  absl::Status CheckScannable() const;

  // Visits the ids of positions [first, end) in order, until an error, or until
  // the thread's Caller has gone.
  absl::Status ForEachBlock(
      int64_t first, int64_t end,
      absl::FunctionRef<absl::Status(RowIds)> visit) const;
  absl::Status ForEachBlock(
      absl::FunctionRef<absl::Status(RowIds)> visit) const {
    return ForEachBlock(0, rows_, visit);
  }

  // Replaces positions with those that they stand for.
  using Mapping = std::function<void(std::span<int64_t>)>;
  // From now on there are `rows` positions, which `to_old` maps to the old.
  void Reorder(int64_t rows, Mapping to_old);

 private:
  // Each changes a copy that Apply has just made.
  absl::Status Change(const ShuffleOp& op, int64_t epoch);
  absl::Status Change(const SelectOp& op, int64_t epoch);
  absl::Status Change(const RangeOp& op, int64_t epoch);
  absl::Status Change(const FieldsOp& op, int64_t epoch);
  absl::Status Change(const FilterOp& op, int64_t epoch);
  absl::Status Change(const TransformOp& op, int64_t epoch);
  absl::Status Change(const ChunkOp& op, int64_t epoch);
  absl::Status Change(const WindowsOp& op, int64_t epoch);

  int64_t rows_;
  std::vector<Mapping> mappings_;  // Applied last to first.
  std::vector<Buffer> memory_;
  Schema schema_;
  std::vector<Pipeline> pipelines_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_RESOLVED_VIEW_H_
