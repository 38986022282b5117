// Reading datasets that are larger than memory.

#ifndef JAGFEED_CORE_PLAN_PAGING_H_
#define JAGFEED_CORE_PLAN_PAGING_H_

#include <memory>

#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// Whether its datasets cannot all stay in this process's memory.
bool OutgrowsMemory(const ResolvedView& view);

// The same steps, whose rows are asked of the disk a little before they are
// read. Left to page faults, shuffled rows would come one at a time, each with
// neighbours that are evicted before their turn.
std::unique_ptr<StepSource> WithPaging(std::shared_ptr<const ResolvedView> view,
                                       std::unique_ptr<StepSource> steps);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_PAGING_H_
