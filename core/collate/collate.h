#ifndef JAGFEED_CORE_COLLATE_COLLATE_H_
#define JAGFEED_CORE_COLLATE_COLLATE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/collate/run_list.h"
#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/tensor/value_sink.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// Supplies the rows of a step. For each field in order, the calls come in the
// order below, so a stream can serve as well as a mapping.
class RowSource {
 public:
  virtual ~RowSource() = default;

  virtual absl::StatusOr<std::vector<int64_t>> Measure(int field,
                                                       RowIds row_ids) = 0;
  virtual absl::StatusOr<Cuts> FindCuts(int field, RowIds row_ids) = 0;
  // Writes exactly the values that Measure described.
  virtual absl::Status Read(int field, RowIds row_ids, ValueSink& sink) = 0;

  // If the values lie in memory, this takes the place of Read, and lets several
  // threads copy them. Otherwise it gives null, and changes nothing.
  virtual absl::StatusOr<const RunList*> Locate(int /*field*/) {
    return nullptr;
  }

  // What is still to be done to the values that Read writes.
  virtual const Conversion& conversion(int field) const = 0;
};

// Puts a field's values in `field.values`, which has its dtype and shape.
// `extents` are those of its rows or, if it is packed, its packs.
using FieldFiller = absl::FunctionRef<absl::Status(
    int index, RowIds row_ids, std::span<const int64_t> extents,
    BatchField& field)>;

// Works out all of a step's batch, but leaves the values to `fill`.
absl::StatusOr<Batch> Arrange(const BatchLayout& layout, Step step,
                              RowSource& source, FieldFiller fill);

// Turns a step's rows into a batch on the host. The server and every client
// make their batches here, which is why all get the same bytes.
absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                              RowSource& source);

// The same, straight from a view's mappings.
absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                              const ResolvedView& view);

// Checks that these rows fit the layout.
absl::Status CheckRowsFit(const BatchLayout& layout, const ResolvedView& view,
                          RowIds row_ids);
// The same for every row, so that a loader fails
// before its first batch and not hours later.
absl::Status CheckAllRowsFit(const BatchLayout& layout,
                             const ResolvedView& view);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_COLLATE_H_
