#include "jagfeed/core/plan/plan_stats.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/epoch_plan.h"

namespace jagfeed {

absl::StatusOr<PlanStats> PlanStats::Of(const EpochPlan& plan) {
  const Rules& rules = plan.rules();
  const int64_t ranks = rules.options.world_size;
  PlanStats stats = {.steps = plan.steps()};
  double padded = 0;
  double evened = 0;
  Step step;
  step.end = plan.PositionAfter(0);
  for (int64_t index = 0; index < stats.steps; ++index) {
    const int64_t position = step.end;
    int64_t busiest = 0;
    for (int64_t rank = 0; rank < ranks; ++rank) {
      plan.StepAt(position, rank, step);
      JAGFEED_RETURN_IF_ERROR(CheckCallerPresent());
      if (step.row_ids.empty()) continue;
      const std::vector<int64_t> lengths = rules.lengths.Of(step.row_ids);
      const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
      busiest = std::max(busiest, tokens);
      padded += static_cast<double>(
          rules.layout == Layout::kPacked
              ? rules.most_tokens *
                    std::ssize(
                        FillPacks(lengths, rules.most_tokens, step.least_packs))
              : rules.Cost(std::ssize(lengths), tokens,
                           std::ranges::max(lengths)));
    }
    stats.rows += step.step_rows;
    stats.tokens = SaturatingAdd(stats.tokens, step.step_tokens);
    evened += static_cast<double>(busiest) * static_cast<double>(ranks);
  }
  if (padded > 0)
    stats.real_token_share = static_cast<double>(stats.tokens) / padded;
  if (evened > 0)
    stats.rank_balance = static_cast<double>(stats.tokens) / evened;
  return stats;
}

}  // namespace jagfeed
