#ifndef JAGFEED_CORE_PLAN_SCHEDULED_PLAN_H_
#define JAGFEED_CORE_PLAN_SCHEDULED_PLAN_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/core/plan/grouping.h"

namespace jagfeed {

// Batches that depend on the rows' lengths. The whole epoch is grouped and
// dealt beforehand, once for all ranks. It keeps four bytes for each row, four
// for each batch, and eight for each step.
class ScheduledPlan final : public EpochPlan {
 public:
  // Deals the rows from position `start` on. `positions` has room for a uint32
  // for each of them.
  static absl::StatusOr<std::shared_ptr<const EpochPlan>> Create(
      std::shared_ptr<const ResolvedView> view, Rules rules,
      const Grouping& grouping, int64_t start, Buffer positions);

  int64_t StepsFrom(int64_t position) const override {
    return steps_ - StepsBefore(position);
  }
  int64_t PositionAfter(int64_t steps) const override;
  bool Covers(int64_t position) const override;
  bool StepAt(int64_t position, int64_t rank, Step& step) const override;
  std::vector<Buffer> memory() const override;

 private:
  using EpochPlan::EpochPlan;

  absl::Status Schedule(Grouping grouping);
  // How many steps start before `position`.
  int64_t StepsBefore(int64_t position) const;

  int64_t start_ = 0;
  int64_t steps_ = 0;
  // The steps before this one have all their packs on every rank.
  int64_t full_steps_ = 0;
  Buffer positions_;  // uint32: the order from start_ on, as it is dealt.
  Buffer
      batch_starts_;    // uint32: positions by step and rank, and then the end.
  Buffer step_tokens_;  // int64.
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_SCHEDULED_PLAN_H_
