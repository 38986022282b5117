#include "jagfeed/server/planner.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::server {
namespace {

struct HeldPlan {
  std::vector<Buffer> memory() const { return plan->memory(); }
  std::shared_ptr<const EpochPlan> plan;
};

// Records that a view's rows fit a layout.
struct Checked {
  static std::vector<Buffer> memory() { return {}; }
};

// If the view has a mix, makes it a view of all the rows that any epoch may
// draw.
bool WidenMixes(v1::View& view) {
  bool mixed = view.has_mix();
  for (int part = view.parts_size() - 1; part >= 0; --part) {
    if (part < view.mix().weights_size() && view.mix().weights(part) == 0) {
      view.mutable_parts()->DeleteSubrange(part, 1);
    } else {
      mixed |= WidenMixes(*view.mutable_parts(part));
    }
  }
  if (!mixed) return false;
  view.clear_mix();
  auto& operations = *view.mutable_operations();
  operations.erase(std::remove_if(operations.begin(), operations.end(),
                                  [](const v1::Operation& by) {
                                    return by.has_shuffle() ||
                                           by.has_select() || by.has_range();
                                  }),
                   operations.end());
  return true;
}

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

// For a cache key that all ranks share.
std::string OptionsKey(const Rules& rules) {
  PlanOptions options = rules.options;
  options.rank = 0;
  return absl::StrCat(
      static_cast<int>(rules.layout), " ", rules.most_tokens, " ",
      absl::StrJoin(rules.paddings, ",", absl::PairFormatter("/")), " ",
      wire::ToProto(options).SerializeAsString());
}

}  // namespace

absl::StatusOr<PlannedEpoch> Planner::Plan(const v1::Epoch& epoch) const {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved, ResolveView(epoch));
  JAGFEED_ASSIGN_OR_RETURN(const CollateOptions collate,
                           wire::FromProto(epoch.collate()));
  JAGFEED_ASSIGN_OR_RETURN(const BatchLayout layout,
                           ResolveLayout(resolved.view->schema(), collate));
  JAGFEED_ASSIGN_OR_RETURN(
      const Rules rules,
      Rules::Create(*resolved.view, wire::FromProto(epoch.plan()), layout));
  JAGFEED_ASSIGN_OR_RETURN(
      Cursor start, StartOfEpoch(resolved.data, rules,
                                 epoch.has_cursor() ? epoch.cursor().epoch()
                                                    : epoch.number()));
  if (resolved.agreed) start.data.snapshot_rows = {resolved.data.TotalRows()};
  if (epoch.has_cursor()) {
    Cursor saved = wire::FromProto(epoch.cursor());
    if (saved.position == 0 && saved.order_options != start.order_options) {
      // Nothing has been taken, so nothing has fixed the order.
      saved.order_options = start.order_options;
      saved.world_size = start.world_size;
    }
    JAGFEED_RETURN_IF_ERROR(
        CheckResumable(saved, start, resolved.view->rows()));
    start = saved;
  } else if (rules.options.world_size > 1 && !resolved.agreed &&
             !rules.options.ranks_compared) {
    return FailedPrecondition(
        "ranks must agree on its rows, so for a world_size above 1 it must be "
        "sealed before the view is made, or the view must start with [a:b] "
        "inside it");
  }
  JAGFEED_RETURN_IF_ERROR(CheckFit(epoch.view(), resolved, layout, rules));

  Cursor beginning = start;
  beginning.position = 0;
  JAGFEED_ASSIGN_OR_RETURN(const auto whole,
                           PlanFrom(resolved, rules, beginning));
  std::shared_ptr<const EpochPlan> rest = whole;
  if (!whole->Covers(start.position)) {
    JAGFEED_ASSIGN_OR_RETURN(rest, PlanFrom(resolved, rules, start));
  }
  return PlannedEpoch{resolved.view, layout, start, whole, rest};
}

void Planner::PlanAhead(const v1::Epoch& epoch,
                        const PlannedEpoch& planned) const {
  constexpr int64_t kFewestRows = 1 << 16;
  constexpr int kMostQueued = 8;
  // One rank speaks for all.
  if (epoch.plan().rank() != 0 || planned.view->rows() < kFewestRows ||
      queued_ >= kMostQueued) {
    return;
  }
  v1::Epoch next = epoch;
  next.set_number(planned.start.epoch + 1);
  ++queued_;
  background_.Run([this, next] {
    Plan(next).IgnoreError();  // The ranks will be told when they ask.
    --queued_;
  });
}

absl::StatusOr<Resolved> Planner::ResolveView(const v1::Epoch& epoch) const {
  if (!epoch.has_cursor())
    return resolver_.Resolve(epoch.view(), epoch.number());
  const v1::Cursor& cursor = epoch.cursor();
  absl::StatusOr<Resolved> resolved = resolver_.Resolve(
      epoch.view(), cursor.epoch(), wire::AsSpan(cursor.snapshot_rows()));
  if (resolved.ok() || absl::IsAborted(resolved.status())) return resolved;
  // Finds out whether the view or the cursor is at fault.
  JAGFEED_RETURN_IF_ERROR(
      resolver_.Resolve(epoch.view(), cursor.epoch()).status());
  return FailedPrecondition("the cursor is for other data: ",
                            resolved.status().message());
}

absl::Status Planner::CheckFit(v1::View view, Resolved resolved,
                               const BatchLayout& layout,
                               const Rules& rules) const {
  if (const PlanOptions& options = rules.options; options.max_tokens == 0) {
    const int64_t rows = std::min(options.batch_size,
                                  resolved.view->rows() / options.world_size);
    for (const FieldLayout& field : *layout) {
      JAGFEED_RETURN_IF_ERROR(
          InField(field.BatchShape(rows, {}).status(), field.field.name));
    }
  }
  if (WidenMixes(view)) {
    JAGFEED_ASSIGN_OR_RETURN(resolved, resolver_.Resolve(view));
  }
  std::string bounds = OptionsKey(rules);
  for (const FieldLayout& field : *layout) {
    absl::StrAppend(&bounds, ";", absl::StrJoin(field.pad_to, ","));
  }
  return cache_
      .GetOrMake<Checked>(Chain(resolved.key, DigestOf(AsBytes(bounds))), {},
                          [&]() -> absl::StatusOr<Checked> {
                            JAGFEED_RETURN_IF_ERROR(CheckRows(
                                *resolved.view, layout, rules.options));
                            return Checked();
                          })
      .status();
}

absl::StatusOr<std::shared_ptr<const EpochPlan>> Planner::PlanFrom(
    const Resolved& resolved, const Rules& rules, const Cursor& start) const {
  const std::string inputs =
      absl::StrCat(start.Key(), " ", start.position, " ", start.world_size, " ",
                   OptionsKey(rules));
  JAGFEED_ASSIGN_OR_RETURN(
      const auto held,
      cache_.GetOrMake<HeldPlan>(
          Chain(resolved.key, DigestOf(AsBytes(inputs))), resolved.instances,
          [&]() -> absl::StatusOr<HeldPlan> {
            JAGFEED_ASSIGN_OR_RETURN(auto plan, timing.Measure([&] {
              return EpochPlan::Create(resolved.view, rules, start);
            }));
            return HeldPlan{std::move(plan)};
          },
          /*series=*/
          DigestOf(AsBytes(
              absl::StrCat(resolved.data.fingerprint, OptionsKey(rules))))));
  return held->plan;
}

}  // namespace jagfeed::server
