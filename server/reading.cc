#include "jagfeed/server/reading.h"

#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::server {
namespace {

absl::StatusOr<BatchLayout> LayoutOf(const ResolvedView& view,
                                     const v1::CollateOptions& collate) {
  JAGFEED_ASSIGN_OR_RETURN(const CollateOptions options,
                           wire::FromProto(collate));
  return ResolveLayout(view.schema(), options);
}

absl::StatusOr<Resolved> ResolveViewOf(const Resolver& resolver,
                                       const v1::Epoch& epoch) {
  if (!epoch.has_cursor())
    return resolver.Resolve(epoch.view(), epoch.number());
  const v1::Cursor& cursor = epoch.cursor();
  absl::StatusOr<Resolved> resolved = resolver.Resolve(
      epoch.view(), cursor.epoch(), wire::AsSpan(cursor.snapshot_rows()));
  if (resolved.ok() || absl::IsAborted(resolved.status())) return resolved;
  // Finds out whether the view or the cursor is at fault.
  JAGFEED_RETURN_IF_ERROR(
      resolver.Resolve(epoch.view(), cursor.epoch()).status());
  return FailedPrecondition("the cursor is for other data: ",
                            resolved.status().message());
}

}  // namespace

absl::StatusOr<Reading> ResolveBatch(const Resolver& resolver,
                                     const v1::GetBatchRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           resolver.Resolve(request.view()));
  JAGFEED_ASSIGN_OR_RETURN(BatchLayout layout,
                           LayoutOf(*resolved.view, request.collate()));
  JAGFEED_ASSIGN_OR_RETURN(
      auto step, PlanOneStep(*resolved.view, wire::AsSpan(request.rows())));
  return Reading{resolved.view, std::move(step), std::move(layout)};
}

absl::StatusOr<Reading> ResolveEpoch(const Resolver& resolver,
                                     const v1::Epoch& epoch) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           ResolveViewOf(resolver, epoch));
  JAGFEED_ASSIGN_OR_RETURN(BatchLayout layout,
                           LayoutOf(*resolved.view, epoch.collate()));
  const PlanOptions options = wire::FromProto(epoch.plan());
  JAGFEED_ASSIGN_OR_RETURN(
      std::unique_ptr<EpochPlan> plan,
      EpochPlan::Create(
          resolved.view, resolved.data, options,
          epoch.has_cursor() ? epoch.cursor().epoch() : epoch.number()));
  if (epoch.has_cursor()) {
    JAGFEED_RETURN_IF_ERROR(plan->Seek(wire::FromProto(epoch.cursor())));
  } else if (options.world_size > 1 && !resolved.agreed) {
    return FailedPrecondition(
        "ranks must agree on its rows, so for a world_size above 1 it must be "
        "sealed before the view is made, or the view must start with [a:b] "
        "inside it");
  }
  const Cursor start = plan->cursor();
  const int64_t steps = plan->steps();
  return Reading{resolved.view, std::move(plan), std::move(layout), start,
                 steps};
}

absl::StatusOr<FieldSlice> ResolveSlice(const Resolver& resolver,
                                        const v1::SliceRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           resolver.Resolve(request.view()));
  JAGFEED_ASSIGN_OR_RETURN(const Subscript subscript,
                           wire::FromProto(request.subscript()));
  return FieldSlice::Create(*resolved.view, request.field(), subscript);
}

absl::StatusOr<std::shared_ptr<const ResolvedView>> ResolveField(
    const Resolver& resolver, const v1::ShapeRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           resolver.Resolve(request.view()));
  JAGFEED_ASSIGN_OR_RETURN(ResolvedView view,
                           resolved.view->Apply(FieldsOp{{request.field()}}));
  return std::make_shared<const ResolvedView>(std::move(view));
}

}  // namespace jagfeed::server
