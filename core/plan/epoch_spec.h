#ifndef JAGFEED_CORE_PLAN_EPOCH_SPEC_H_
#define JAGFEED_CORE_PLAN_EPOCH_SPEC_H_

#include <cstdint>
#include <optional>

#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/view/view_spec.h"

namespace jagfeed {

// One rank's pass over a view. Equal specs give equal batches.
struct EpochSpec {
  ViewSpec view;
  PlanOptions plan;
  CollateOptions collate;
  int64_t number = 0;
  // If set, the pass is the rest of this cursor's epoch, and `number` is
  // ignored.
  std::optional<Cursor> cursor = {};
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_EPOCH_SPEC_H_
