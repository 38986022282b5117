#ifndef JAGFEED_CORE_PLAN_FIXED_PLAN_H_
#define JAGFEED_CORE_PLAN_FIXED_PLAN_H_

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "jagfeed/core/plan/epoch_plan.h"

namespace jagfeed {

// Batches of a fixed size. Any step can be worked out from its position alone,
// so nothing is prepared and nothing stored.
class FixedPlan final : public EpochPlan {
 public:
  FixedPlan(std::shared_ptr<const ResolvedView> view, Rules rules,
            const Cursor& start);

  int64_t StepsFrom(int64_t position) const override;
  int64_t PositionAfter(int64_t steps) const override;
  bool Covers(int64_t /*position*/) const override { return true; }
  bool StepAt(int64_t position, int64_t rank, Step& step) const override;

 private:
  int64_t StepRowsAt(int64_t position) const;
  // The ids of the rows in the epoch's order, from position `first` on.
  void FindRows(int64_t first, std::span<int64_t> row_ids) const;
  int64_t StepTokens(int64_t position, int64_t rows) const;

  const int64_t start_;
  const int64_t full_step_;
  const std::optional<Permutation> shuffle_;

  // Every rank needs each step's token count, which takes a pass over all the
  // ranks' rows. So the latest are remembered, by step number.
  struct Count {
    int64_t position = -1;
    int64_t tokens = 0;
  };
  mutable std::mutex mutex_;
  mutable std::array<Count, 2048> counts_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_FIXED_PLAN_H_
