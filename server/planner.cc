#include "jagfeed/server/planner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"

namespace jagfeed::server {
namespace {

struct HeldPlan {
  std::vector<Buffer> memory() const { return plan->memory(); }
  std::shared_ptr<const EpochPlan> plan;
};

struct HeldStats {
  static std::vector<Buffer> memory() { return {}; }
  PlanStats stats;
};

// Records that a view's rows fit a layout.
struct Checked {
  static std::vector<Buffer> memory() { return {}; }
};

// Stands for the streams of an epoch, on whose behalf the next is planned.
class Streams final : public Caller {
 public:
  explicit Streams(std::weak_ptr<const void> held) : held_(std::move(held)) {}

  bool expired() const { return held_.expired(); }
  bool Gone() const override { return absence_.Lasts(held_.expired()); }

 private:
  const std::weak_ptr<const void> held_;
  mutable Absence absence_;
};

absl::Status CheckRows(const ResolvedView& view, const BatchLayout& layout,
                       const PlanOptions& options) {
  JAGFEED_RETURN_IF_ERROR(CheckAllRowsFit(layout, view));
  if (options.max_tokens == 0) return absl::OkStatus();
  JAGFEED_ASSIGN_OR_RETURN(const Rules rules,
                           Rules::Create(view, options, layout));
  return view.ForEachBlock([&](RowIds rows) {
    return rules.CheckRows(rows, rules.lengths.Of(rows));
  });
}

// The key of the plan from that position on, which all ranks share.
Cache::Key KeyOfPlan(const CheckedEpoch& epoch, int64_t position) {
  const Cursor& start = epoch.start;
  const Digest rules = epoch.rules.Key();
  Cache::Key key = epoch.resolved.KeyWith(Chain(
      rules,
      std::array<int64_t, 4>{start.shuffle, static_cast<int64_t>(start.Key()),
                             start.world_size, position}));
  key.series = Chain(rules, std::array{start.data.fingerprint, start.seed});
  return key;
}

}  // namespace

absl::StatusOr<CheckedEpoch> Planner::Check(const EpochSpec& epoch) const {
  JAGFEED_ASSIGN_OR_RETURN(Resolved resolved, ResolveView(epoch));
  JAGFEED_ASSIGN_OR_RETURN(
      BatchLayout layout,
      ResolveLayout(resolved.view->schema(), epoch.collate));
  JAGFEED_ASSIGN_OR_RETURN(Rules rules,
                           Rules::Create(*resolved.view, epoch.plan, layout));
  JAGFEED_ASSIGN_OR_RETURN(
      Cursor start,
      StartOfEpoch(resolved.data(), rules,
                   epoch.cursor ? epoch.cursor->epoch : epoch.number));
  if (resolved.agreed) start.data.snapshot_rows = {start.data.TotalRows()};

  if (epoch.cursor) {
    Cursor saved = *epoch.cursor;
    if (saved.data.fingerprint == resolved.identity.released_fingerprint)
      saved.data.fingerprint = resolved.identity.fingerprint;
    if (saved.position == 0 && saved.order_options != start.order_options) {
      // Nothing has been taken, so nothing has fixed the order.
      saved.order_options = start.order_options;
      saved.world_size = start.world_size;
    }
    JAGFEED_RETURN_IF_ERROR(
        CheckResumable(saved, start, resolved.view->rows()));
    start = saved;
  } else if (epoch.plan.world_size > 1 && !resolved.agreed &&
             !epoch.plan.ranks_compared) {
    return FailedPrecondition(
        "ranks must agree on its rows, so for a world_size above 1 it must be "
        "sealed before the view is made, or the view must start with [a:b] "
        "inside it");
  }
  JAGFEED_RETURN_IF_ERROR(EpochPlanner::CheckSize(*resolved.view, rules));
  CheckedEpoch checked = {std::move(resolved), std::move(layout),
                          std::move(rules), std::move(start)};
  JAGFEED_RETURN_IF_ERROR(CheckFit(epoch.view, checked));
  return checked;
}

absl::StatusOr<PlannedEpoch> Planner::Plan(const CheckedEpoch& epoch) const {
  EpochPlanner planner(epoch.resolved.view, epoch.rules, epoch.start);
  const int64_t start = epoch.start.position;
  const auto plan_from = [&](int64_t position) -> absl::StatusOr<HeldPlan> {
    JAGFEED_ASSIGN_OR_RETURN(auto plan, planner.PlanFrom(position));
    return HeldPlan{std::move(plan)};
  };
  // A plan keeps its entry in use, so the cache does not evict what it cannot
  // free.
  const auto cached =
      [&](int64_t position,
          auto make) -> absl::StatusOr<std::shared_ptr<const EpochPlan>> {
    JAGFEED_ASSIGN_OR_RETURN(
        const auto held,
        cache_.GetOrMake<HeldPlan>(KeyOfPlan(epoch, position), make));
    return std::shared_ptr<const EpochPlan>(held, held->plan.get());
  };

  PlannedEpoch planned;
  const auto make_whole = [&] {
    absl::StatusOr<HeldPlan> whole = plan_from(0);
    // The rest is made before the ranks that wait are woken, while the rows are
    // still grouped. If it fails, it is tried again below.
    if (whole.ok() && !whole->plan->Covers(start))
      planned.rest =
          cached(start, [&] { return plan_from(start); }).value_or(nullptr);
    return whole;
  };
  JAGFEED_ASSIGN_OR_RETURN(
      planned.whole, cached(0, [&] { return timing.Measure(make_whole); }));
  if (planned.whole->Covers(start)) {
    planned.rest = planned.whole;
  } else if (planned.rest == nullptr) {
    JAGFEED_ASSIGN_OR_RETURN(
        planned.rest, cached(start, [&] {
          return timing.Measure([&] { return plan_from(start); });
        }));
  }
  return planned;
}

absl::StatusOr<PlanStats> Planner::Stats(const CheckedEpoch& epoch,
                                         const EpochPlan& whole) const {
  JAGFEED_RETURN_IF_ERROR(epoch.resolved.view->CheckScannable());
  Cache::Key key = KeyOfPlan(epoch, 0);
  key.series.reset();
  const auto count = [&]() -> absl::StatusOr<HeldStats> {
    JAGFEED_ASSIGN_OR_RETURN(const PlanStats stats, PlanStats::Of(whole));
    return HeldStats{stats};
  };
  JAGFEED_ASSIGN_OR_RETURN(const auto held,
                           cache_.GetOrMake<HeldStats>(key, count));
  return held->stats;
}

std::shared_ptr<const void> Planner::PlanAhead(
    const EpochSpec& epoch, const CheckedEpoch& checked) const {
  constexpr int64_t kFewestRows = 1 << 16;
  if (checked.resolved.view->rows() < kFewestRows) return nullptr;
  const Digest key = Chain(KeyOfPlan(checked, 0).digest, checked.start.epoch);
  std::unique_lock lock(mutex_);
  if (auto held = running_[key].lock()) return held;
  std::erase_if(running_,
                [](const auto& item) { return item.second.expired(); });
  std::shared_ptr<const void> held = std::make_shared<Digest>(key);
  running_[key] = held;
  lock.unlock();

  EpochSpec next = epoch;
  next.cursor.reset();
  next.number = checked.start.epoch + 1;
  background_.Run([this, next = std::move(next),
                   streams = std::make_shared<Streams>(held)] {
    if (streams->expired()) return;
    const CallerScope scope(streams);
    // The ranks learn of any failure when they ask.
    if (const auto checked = Check(next); checked.ok())
      Plan(*checked).IgnoreError();
  });
  return held;
}

absl::StatusOr<Resolved> Planner::ResolveView(const EpochSpec& epoch) const {
  if (!epoch.cursor) return resolver_.Resolve(epoch.view, epoch.number);
  const Cursor& cursor = *epoch.cursor;
  absl::StatusOr<Resolved> resolved =
      resolver_.Resolve(epoch.view, cursor.epoch, cursor.data.snapshot_rows);
  const absl::Status& status = resolved.status();
  if (!absl::IsFailedPrecondition(status) && !absl::IsInvalidArgument(status) &&
      !absl::IsOutOfRange(status))
    return resolved;
  // This finds out whether the view or the cursor is at fault.
  JAGFEED_RETURN_IF_ERROR(resolver_.Resolve(epoch.view, cursor.epoch).status());
  return FailedPrecondition("the cursor is for other data: ", status.message());
}

absl::Status Planner::CheckFit(const ViewSpec& view,
                               const CheckedEpoch& epoch) const {
  const PlanOptions& options = epoch.rules.options;
  if (options.max_tokens == 0) {
    const int64_t rows = std::min(
        options.batch_size, epoch.resolved.view->rows() / options.world_size);
    for (const FieldLayout& field : *epoch.layout)
      JAGFEED_RETURN_IF_ERROR(
          InField(field.BatchShape(rows, {}).status(), field.field.name));
  }
  // A row that only a later epoch of a mix would draw is reported now.
  JAGFEED_ASSIGN_OR_RETURN(
      const Resolved all,
      view.HasMix() ? resolver_.Resolve(view.WithAllDraws()) : epoch.resolved);
  Digest bounds = epoch.rules.Key();
  for (const FieldLayout& field : *epoch.layout)
    bounds = Chain(bounds, DigestOf(AsBytes(field.pad_to)));
  const auto check = [&]() -> absl::StatusOr<Checked> {
    JAGFEED_RETURN_IF_ERROR(CheckRows(*all.view, epoch.layout, options));
    return Checked();
  };
  return cache_.GetOrMake<Checked>(all.KeyWith(bounds), check).status();
}

}  // namespace jagfeed::server
