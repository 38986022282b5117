#ifndef JAGFEED_CORE_PLAN_PLAN_STATS_H_
#define JAGFEED_CORE_PLAN_PLAN_STATS_H_

#include <cstdint>
#include "absl/status/statusor.h"

namespace jagfeed {

class EpochPlan;

// An epoch's totals, over all ranks.
struct PlanStats {
  // Works from shapes alone, in one pass over the rows.
  static absl::StatusOr<PlanStats> Of(const EpochPlan& plan);

  int64_t steps = 0;
  int64_t rows = 0;
  int64_t tokens = 0;
  // Real tokens over those in the batches, with padding.
  double real_token_share = 1;
  // Tokens over what there would be if every rank had as many as each step's
  // busiest.
  double rank_balance = 1;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_PLAN_STATS_H_
