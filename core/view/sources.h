// The kinds of FieldSource.

#ifndef JAGFEED_CORE_VIEW_SOURCES_H_
#define JAGFEED_CORE_VIEW_SOURCES_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/snapshot.h"
#include "jagfeed/core/tensor/conversion.h"
#include "jagfeed/core/view/expression.h"
#include "jagfeed/core/view/field_source.h"

namespace jagfeed {

// The rows as they are stored.
SourcePtr Stored(const Snapshot& snapshot, int field);

// The subscript applied to each row, by that row's own shape.
absl::StatusOr<SourcePtr> Sliced(SourcePtr input, const Subscript& subscript);

// A window of at most these sizes on the leading axes, at a place that depends
// only on the key, the row's id and the row's shape.
absl::StatusOr<SourcePtr> Cropped(SourcePtr input,
                                  std::span<const int64_t> sizes, uint64_t key);

// With these values before and after each row, on its first axis. Each fills
// all of any other axes.
absl::StatusOr<SourcePtr> Extended(const SourcePtr& input,
                                   std::span<const Scalar> prefix,
                                   std::span<const Scalar> suffix);

SourcePtr Converted(SourcePtr input, Conversion conversion);

// For some new rows: the pieces of an input's rows that make them up.
struct Pieces {
  void Add(int64_t row, int64_t start, int64_t count) {
    rows.push_back(row);
    ranges.push_back({start, 1, count});
  }
  void EndRow() { ends.push_back(rows.size()); }

  std::vector<int64_t> rows;
  std::vector<AxisRange> ranges;  // On the first axis.
  std::vector<size_t> ends;       // Of each new row's pieces.
};

// Says how new rows are cut from a view's. Immutable.
class Cutter {
 public:
  virtual ~Cutter() = default;

  virtual Pieces Cut(RowIds rows) const = 0;
  // The total of each row's pieces.
  virtual void Measure(RowIds rows, std::span<int64_t> lengths) const = 0;
  // Whether a row may have several.
  virtual bool joins() const = 0;
};
using CutterPtr = std::shared_ptr<const Cutter>;

// Each row is its pieces, end to end. Only the input's first axis may vary.
SourcePtr Pieced(const SourcePtr& input, CutterPtr cutter);
// Each row is the whole of the row that its one piece is from.
SourcePtr Repeated(const SourcePtr& input, CutterPtr cutter);

// The rest have one number for each row. Comparisons are exact across dtypes.

SourcePtr ConstantSource(Scalar value);
SourcePtr RowIdSource();
// The size of the first axis.
SourcePtr LengthSource(SourcePtr input);
absl::StatusOr<SourcePtr> ComparisonSource(Comparison comparison,
                                           SourcePtr left, SourcePtr right);
absl::StatusOr<SourcePtr> MembershipSource(const SourcePtr& input,
                                           std::span<const Scalar> values);
// An input is read only for rows that the earlier ones leave undecided.
absl::StatusOr<SourcePtr> LogicSource(Logic logic,
                                      std::vector<SourcePtr> inputs);

// An error unless it has one bool for each row.
absl::Status CheckCondition(const FieldSource& source);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_SOURCES_H_
