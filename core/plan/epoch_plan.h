#ifndef JAGFEED_CORE_PLAN_EPOCH_PLAN_H_
#define JAGFEED_CORE_PLAN_EPOCH_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/lengths.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/view/permutation.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// One rank's steps through one epoch of a view.
//
// The epoch is an order of the view's positions. A step takes the next rows of
// that order and deals them to the ranks. It depends only on the order, the
// position and the options, so every rank, on any server, computes the same
// steps with no coordination, and resuming is just starting from a position.
class EpochPlan final : public StepSource {
 public:
  static absl::StatusOr<std::unique_ptr<EpochPlan>> Create(
      std::shared_ptr<const ResolvedView> view, const DataId& data,
      const PlanOptions& options, int64_t epoch);

  // The steps of the whole epoch, which are the same on every rank.
  int64_t steps() const;

  // The place before the next step.
  const Cursor& cursor() const { return cursor_; }
  // Precondition: `cursor` is of this epoch.
  absl::Status Seek(const Cursor& cursor);

  bool Next(Step& step) override;

 private:
  EpochPlan(std::shared_ptr<const ResolvedView> view, const DataId& data,
            const PlanOptions& options, int64_t epoch);

  // The rows, over all ranks, of the next step.
  int64_t NextStepRows() const;
  // The ids of the rows in the epoch's order, from position `first` on.
  void FindRows(int64_t first, std::span<int64_t> row_ids) const;
  int64_t CountTokens(int64_t first, int64_t end) const;

  const std::shared_ptr<const ResolvedView> view_;
  const PlanOptions options_;
  const Lengths lengths_;
  std::optional<Permutation> permutation_;
  Cursor cursor_;
};

absl::Status CheckBatchRows(int64_t rows);

// A single step, of the rows at these positions.
absl::StatusOr<std::unique_ptr<StepSource>> PlanOneStep(
    const ResolvedView& view, std::span<const int64_t> positions);

// All of the view's rows in order, in steps of a convenient size.
std::unique_ptr<StepSource> PlanScan(std::shared_ptr<const ResolvedView> view);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_EPOCH_PLAN_H_
