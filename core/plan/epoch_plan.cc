#include "jagfeed/core/plan/epoch_plan.h"

#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/fixed_plan.h"
#include "jagfeed/core/plan/scheduled_plan.h"

namespace jagfeed {
namespace {

// That of the two tables with an entry for each row, and a little for those of
// the steps.
int64_t BytesToPlan(int64_t rows) {
  return Buffer::Footprint(rows * int64_t{sizeof(Item)}) +
         Buffer::Footprint(rows * int64_t{sizeof(uint32_t)}) + rows / 16;
}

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

absl::Status EpochPlanner::CheckSize(const ResolvedView& view,
                                     const Rules& rules) {
  if (rules.strategy == Rules::Strategy::kFixed) return absl::OkStatus();
  if (view.rows() > kMaxPlannedRows) {
    return ResourceExhausted("token budgets, bucketing and packing take up to ",
                             kMaxPlannedRows, " rows, not ", view.rows());
  }
  const int64_t bytes = BytesToPlan(view.rows());
  if (bytes <= Buffer::Budget().limit()) return absl::OkStatus();
  return ResourceExhausted("planning ", view.rows(), " rows takes ", bytes,
                           " bytes of memory, and the server has ",
                           Buffer::Budget().limit(),
                           " for it; see --working-memory");
}

absl::StatusOr<std::shared_ptr<const EpochPlan>> EpochPlanner::PlanFrom(
    int64_t position) {
  epoch_.position = position;
  if (rules_.strategy == Rules::Strategy::kFixed)
    return std::make_shared<FixedPlan>(view_, rules_, epoch_);
  JAGFEED_RETURN_IF_ERROR(CheckSize(*view_, rules_));
  // A lack of memory shows before any work is done, and before anything is
  // evicted in vain.
  if (const int64_t bytes = BytesToPlan(view_->rows()); !grouping_) {
    JAGFEED_RETURN_IF_ERROR(Transient(Buffer::Budget().Charge(bytes)));
    Buffer::Budget().Refund(bytes);
  }
  JAGFEED_ASSIGN_OR_RETURN(
      Buffer positions,
      Buffer::Allocate((view_->rows() - position) * sizeof(uint32_t)));
  if (!grouping_) {
    JAGFEED_ASSIGN_OR_RETURN(grouping_,
                             Grouping::Create(*view_, rules_, epoch_));
  }
  return ScheduledPlan::Create(view_, rules_, *grouping_, position,
                               std::move(positions));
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
                .order_options = rules.order_options().Encode(),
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
