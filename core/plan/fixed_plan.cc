#include "jagfeed/core/plan/fixed_plan.h"
#include "jagfeed/core/base/caller.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace jagfeed {

FixedPlan::FixedPlan(std::shared_ptr<const ResolvedView> view, Rules rules,
                     const Cursor& start)
    : EpochPlan(std::move(view), std::move(rules)),
      start_(start.position),
      full_step_(this->rules().most_rows * this->rules().options.world_size),
      shuffle_(ShuffleOf(start, this->view().rows())) {}

int64_t FixedPlan::StepsFrom(int64_t position) const {
  const int64_t left = view().rows() - position;
  return rules().options.drop_last ? left / full_step_
                                   : CeilDivide(left, full_step_);
}

int64_t FixedPlan::StepRowsAt(int64_t position) const {
  const int64_t steps = StepsFrom(position);
  if (steps == 0) return 0;
  const int64_t left = view().rows() - position;
  return std::min(
      {full_step_, left,
       RowsNotHeldBack(left, steps - 1, rules().options.world_size)});
}

int64_t FixedPlan::PositionAfter(int64_t steps) const {
  // Only the last two steps can be short.
  const int64_t full = std::max<int64_t>(steps - 2, 0);
  int64_t position = start_ + full * full_step_;
  for (int64_t step = full; step < steps; ++step)
    position += StepRowsAt(position);
  return position;
}

bool FixedPlan::StepAt(int64_t position, int64_t rank, Step& step) const {
  step.step_rows = StepRowsAt(position);
  if (step.step_rows == 0) return false;
  step.end = position + step.step_rows;

  // Each rank takes a run of the step. The first `extra` ranks take one more.
  const int64_t ranks = rules().options.world_size;
  const auto [share, extra] = std::div(step.step_rows, ranks);
  step.row_ids.resize(share + (rank < extra ? 1 : 0));
  FindRows(position + rank * share + std::min(rank, extra), step.row_ids);
  step.step_tokens = ranks == 1 ? rules().lengths.Sum(step.row_ids)
                                : StepTokens(position, step.step_rows);
  return true;
}

void FixedPlan::FindRows(int64_t first, std::span<int64_t> row_ids) const {
  std::iota(row_ids.begin(), row_ids.end(), first);
  if (shuffle_) shuffle_->Apply(row_ids);
  view().FindRows(row_ids);
}

int64_t FixedPlan::StepTokens(int64_t position, int64_t rows) const {
  Count& count = counts_[position / full_step_ % counts_.size()];
  if (const std::lock_guard lock(mutex_); count.position == position) {
    return count.tokens;
  }
  int64_t tokens = 0;
  std::vector<int64_t> row_ids;
  for (int64_t done = 0; done < rows; done += kBlockRows) {
    // Nobody will read this step, and its count is not remembered.
    if (!CheckCallerPresent().ok()) return 0;
    row_ids.resize(std::min(kBlockRows, rows - done));
    FindRows(position + done, row_ids);
    tokens = SaturatingAdd(tokens, rules().lengths.Sum(row_ids));
  }
  const std::lock_guard lock(mutex_);
  count = {position, tokens};
  return tokens;
}

}  // namespace jagfeed
