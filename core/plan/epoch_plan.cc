#include "jagfeed/core/plan/epoch_plan.h"

#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/fixed_plan.h"
#include "jagfeed/core/plan/scheduled_plan.h"

namespace jagfeed {
namespace {

class RankSteps final : public StepSource {
 public:
  RankSteps(std::shared_ptr<const EpochPlan> plan, int64_t position,
            int64_t rank)
      : plan_(std::move(plan)), position_(position), rank_(rank) {}

  bool Next(Step& step) override {
    if (!plan_->StepAt(position_, rank_, step)) return false;
    position_ = step.end;
    return true;
  }

 private:
  const std::shared_ptr<const EpochPlan> plan_;
  int64_t position_;
  const int64_t rank_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const EpochPlan>> EpochPlan::Create(
    std::shared_ptr<const ResolvedView> view, Rules rules,
    const Cursor& start) {
  if (rules.strategy == Rules::Strategy::kFixed) {
    return std::make_shared<FixedPlan>(std::move(view), std::move(rules),
                                       start);
  }
  return ScheduledPlan::Create(std::move(view), std::move(rules), start);
}

absl::StatusOr<Cursor> StartOfEpoch(const DataId& data, const Rules& rules,
                                    int64_t epoch) {
  if (epoch < 0 || epoch == kSaturated) {
    return InvalidArgument("epoch ", epoch, " is out of range");
  }
  const bool bucketed = rules.strategy == Rules::Strategy::kBucket;
  return Cursor{.epoch = epoch,
                .data = data,
                .shuffle = rules.options.shuffle,
                .seed = rules.options.seed,
                .order_options = rules.OrderOptions(),
                .world_size = bucketed ? rules.options.world_size : 0};
}

std::optional<Permutation> ShuffleOf(const Cursor& cursor, int64_t rows) {
  if (!cursor.shuffle) return std::nullopt;
  return Permutation(rows, cursor.Key());
}

std::unique_ptr<StepSource> StepsOf(std::shared_ptr<const EpochPlan> plan,
                                    int64_t position, int64_t rank) {
  return std::make_unique<RankSteps>(std::move(plan), position, rank);
}

}  // namespace jagfeed
