#include "jagfeed/core/plan/scheduled_plan.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/deal.h"

namespace jagfeed {
namespace {

// Takes up to `count` groups and `rows` rows off the front. The rest of a group
// that is cut short stays, as a group of its own.
void TakeFront(std::span<Group>& groups, int64_t count, int64_t rows,
               auto take) {
  for (; count > 0 && rows > 0 && !groups.empty(); --count) {
    Group& group = groups.front();
    const uint32_t size = std::min<int64_t>(group.size, rows);
    take(Group{group.first, size});
    rows -= size;
    group = {group.first + size, group.size - size};
    if (group.size == 0) groups = groups.subspan(1);
  }
}

// Whether even another of its shortest rows would not fit.
bool IsFull(std::span<const Item> group, const Rules& rules) {
  const auto [shortest, longest] =
      std::ranges::minmax(group, {}, &Item::length);
  int64_t tokens = shortest.length;
  for (const Item& item : group) tokens += item.length;
  return !rules.Fits(std::ssize(group) + 1, tokens, longest.length);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const EpochPlan>> ScheduledPlan::Create(
    std::shared_ptr<const ResolvedView> view, Rules rules,
    const Grouping& grouping, int64_t start, Buffer positions) {
  std::shared_ptr<ScheduledPlan> plan(
      new ScheduledPlan(std::move(view), std::move(rules)));
  plan->start_ = start;
  plan->positions_ = std::move(positions);
  JAGFEED_RETURN_IF_ERROR(plan->Schedule(grouping));
  return plan;
}

absl::Status ScheduledPlan::Schedule(Grouping grouping) {
  const std::span<const Item> items = grouping.items.span<Item>();
  const int64_t ranks = rules().options.world_size;
  const int64_t per_step = ranks * rules().groups_per_batch;
  const bool drop_last = rules().options.drop_last;
  std::span<Group> groups = grouping.groups;
  // Judged before any of it is taken, so that resuming cannot change it.
  const bool short_last =
      !groups.empty() && !IsFull(groups.back().In(items), rules());
  TakeFront(groups, kSaturated, start_, [](Group) {});
  steps_ = drop_last ? std::max<int64_t>(
                           std::ssize(groups) - (short_last ? 1 : 0), 0) /
                           per_step
                     : CeilDivide(std::ssize(groups), per_step);

  JAGFEED_ASSIGN_OR_RETURN(
      batch_starts_, Buffer::Allocate((steps_ * ranks + 1) * sizeof(uint32_t)));
  JAGFEED_ASSIGN_OR_RETURN(step_tokens_,
                           Buffer::Allocate(steps_ * sizeof(int64_t)));
  const std::span<uint32_t> positions = positions_.span<uint32_t>();
  auto batch_start = batch_starts_.span<uint32_t>().begin();

  Dealer dealer(rules());
  std::vector<Dealer::Run> taken;
  int64_t position = start_;
  for (int64_t step = 0; step < steps_; ++step) {
    JAGFEED_RETURN_IF_ERROR(CheckCallerPresent());
    taken.clear();
    TakeFront(
        groups, per_step,
        RowsNotHeldBack(view().rows() - position, steps_ - step - 1, ranks),
        [&](Group group) { taken.push_back(group.In(items)); });
    if (std::ssize(taken) == per_step && full_steps_ == step) ++full_steps_;
    int64_t& tokens = step_tokens_.span<int64_t>()[step] = 0;
    for (const Dealer::Hand& hand : dealer.Deal(taken)) {
      *batch_start++ = position;
      tokens += hand.tokens;
      for (const Dealer::Run run : hand.runs) {
        for (const Item& item : run)
          positions[position++ - start_] = item.position;
      }
    }
  }
  *batch_start = position;
  return absl::OkStatus();
}

int64_t ScheduledPlan::PositionAfter(int64_t steps) const {
  return batch_starts_.span<uint32_t>()[steps * rules().options.world_size];
}

int64_t ScheduledPlan::StepsBefore(int64_t position) const {
  int64_t low = 0;
  for (int64_t high = steps_; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (PositionAfter(middle) < position) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

bool ScheduledPlan::Covers(int64_t position) const {
  return PositionAfter(StepsBefore(position)) == position;
}

bool ScheduledPlan::StepAt(int64_t position, int64_t rank, Step& step) const {
  const int64_t index = StepsBefore(position);
  if (index == steps_) return false;
  const std::span<const uint32_t> bounds =
      batch_starts_.span<uint32_t>().subspan(
          index * rules().options.world_size + rank, 2);
  const auto batch = positions_.span<uint32_t>().subspan(bounds[0] - start_,
                                                         bounds[1] - bounds[0]);
  step.row_ids.assign(batch.begin(), batch.end());
  view().FindRows(step.row_ids);
  step.end = PositionAfter(index + 1);
  step.step_rows = step.end - position;
  step.step_tokens = step_tokens_.span<int64_t>()[index];
  step.least_packs = index < full_steps_ ? rules().groups_per_batch : 0;
  return true;
}

std::vector<Buffer> ScheduledPlan::memory() const {
  std::vector<Buffer> memory = EpochPlan::memory();
  memory.insert(memory.end(), {positions_, batch_starts_, step_tokens_});
  return memory;
}

}  // namespace jagfeed
