#ifndef JAGFEED_CORE_PLAN_EPOCH_PLAN_H_
#define JAGFEED_CORE_PLAN_EPOCH_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/grouping.h"
#include "jagfeed/core/plan/rules.h"
#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/view/permutation.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// The steps of one epoch of a view, for all ranks. Thread-safe.
//
// The epoch is an order of the view's positions. A step takes the next rows of
// that order and deals them to the ranks. It depends only on the order, the
// position and the options, so every rank, on any server, gets the same steps
// with no coordination, and resuming is just starting from a position.
class EpochPlan {
 public:
  virtual ~EpochPlan() = default;

  int64_t steps() const { return StepsFrom(PositionAfter(0)); }
  // Precondition: it covers the position.
  virtual int64_t StepsFrom(int64_t position) const = 0;
  // The position after `steps` steps, which may not pass the end.
  virtual int64_t PositionAfter(int64_t steps) const = 0;
  // Whether StepAt can start there. If not, plan again from there.
  virtual bool Covers(int64_t position) const = 0;
  // Overwrites `step` with one rank's share. False at the end.
  virtual bool StepAt(int64_t position, int64_t rank, Step& step) const = 0;

  // The tables that it holds, the view's included.
  virtual std::vector<Buffer> memory() const { return view_->memory(); }

  const Rules& rules() const { return rules_; }

 protected:
  EpochPlan(std::shared_ptr<const ResolvedView> view, Rules rules)
      : view_(std::move(view)), rules_(std::move(rules)) {}

  const ResolvedView& view() const { return *view_; }

 private:
  const std::shared_ptr<const ResolvedView> view_;
  const Rules rules_;
};

// Makes plans of one epoch. Nearly all the work is to group the rows, which it
// does only once however many plans it makes. Not thread-safe.
class EpochPlanner {
 public:
  // Returns RESOURCE_EXHAUSTED if a plan would be past a limit, or could not be
  // made even with all of Buffer's budget.
  static absl::Status CheckSize(const ResolvedView& view, const Rules& rules);

  // Precondition: `epoch` is StartOfEpoch with these rules, or has passed
  // CheckResumable. Its position and the rules' rank are ignored.
  EpochPlanner(std::shared_ptr<const ResolvedView> view, Rules rules,
               Cursor epoch)
      : view_(std::move(view)),
        rules_(std::move(rules)),
        epoch_(std::move(epoch)) {}

  absl::StatusOr<std::shared_ptr<const EpochPlan>> PlanFrom(int64_t position);

 private:
  const std::shared_ptr<const ResolvedView> view_;
  const Rules rules_;
  Cursor epoch_;
  std::optional<Grouping> grouping_;
};

absl::StatusOr<Cursor> StartOfEpoch(const DataId& data, const Rules& rules,
                                    int64_t epoch);

// The shuffled order that an epoch starts from, if there is one.
std::optional<Permutation> ShuffleOf(const Cursor& cursor, int64_t rows);

// The most rows that a step may take, so that each of the `steps_after` it has
// one for every rank. It never goes below one for every rank itself.
inline int64_t RowsNotHeldBack(int64_t rows_left, int64_t steps_after,
                               int64_t ranks) {
  return std::max(ranks, rows_left - steps_after * ranks);
}

// One rank's steps, from a position that the plan covers.
std::unique_ptr<StepSource> StepsOf(std::shared_ptr<const EpochPlan> plan,
                                    int64_t position, int64_t rank);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_EPOCH_PLAN_H_
