// Steps for reads that are not epochs.

#ifndef JAGFEED_CORE_PLAN_SIMPLE_STEPS_H_
#define JAGFEED_CORE_PLAN_SIMPLE_STEPS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

absl::Status CheckBatchRows(int64_t rows);

// The step that has the rows at these positions.
absl::StatusOr<Step> StepOf(const ResolvedView& view,
                            std::span<const int64_t> positions);

std::unique_ptr<StepSource> Listed(std::deque<Step> steps);

// All of the view's rows in order, in steps of a convenient size.
std::unique_ptr<StepSource> PlanScan(std::shared_ptr<const ResolvedView> view);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_SIMPLE_STEPS_H_
