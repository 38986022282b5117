#include "jagfeed/server/reading.h"

#include <deque>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/plan/paging.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::server {
namespace {

Reading PagedIfNeeded(Reading reading) {
  reading.paged = OutgrowsMemory(*reading.view);
  if (reading.paged)
    reading.steps = WithPaging(reading.view, std::move(reading.steps));
  return reading;
}

}  // namespace

absl::StatusOr<Reading> ResolveBatch(const Resolver& resolver,
                                     const v1::GetBatchRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           resolver.Resolve(request.view()));
  const ResolvedView& view = *resolved.view;
  JAGFEED_ASSIGN_OR_RETURN(const CollateOptions options,
                           wire::FromProto(request.collate()));
  JAGFEED_ASSIGN_OR_RETURN(BatchLayout layout,
                           ResolveLayout(view.schema(), options));
  JAGFEED_ASSIGN_OR_RETURN(Step step,
                           StepOf(view, wire::AsSpan(request.rows())));
  JAGFEED_RETURN_IF_ERROR(CheckRowsFit(layout, view, step.row_ids));
  int64_t bytes = 0;
  for (int field = 0; field < std::ssize(view.schema()); ++field) {
    bytes = SaturatingAdd(bytes,
                          ValueBytes(view.schema()[field], step.step_rows,
                                     view.source(field).Extents(step.row_ids)));
  }
  return PagedIfNeeded(
      {resolved.view, Listed({std::move(step)}), std::move(layout), bytes});
}

absl::StatusOr<Reading> ResolveEpoch(const Planner& planner,
                                     const v1::Epoch& epoch) {
  JAGFEED_ASSIGN_OR_RETURN(const PlannedEpoch planned, planner.Plan(epoch));
  planner.PlanAhead(epoch, planned);
  return PagedIfNeeded(
      {planned.view,
       StepsOf(planned.rest, planned.start.position, epoch.plan().rank()),
       planned.layout, kSaturated, planned.start});
}

absl::StatusOr<Reading> ResolveShard(const Resolver& resolver,
                                     const v1::ShardRequest& request) {
  JAGFEED_RETURN_IF_ERROR(CheckBatchRows(request.step_sizes_size()));
  JAGFEED_ASSIGN_OR_RETURN(auto view, resolver.ResolveShard(request));
  std::deque<Step> steps;
  RowIds rest = wire::AsSpan(request.row_ids());
  for (const int64_t size : request.step_sizes()) {
    JAGFEED_RETURN_IF_ERROR(CheckBatchRows(size));
    if (size < 1 || size > std::ssize(rest))
      return InvalidArgument("the steps' sizes do not match the rows");
    steps.push_back({.row_ids = {rest.begin(), rest.begin() + size}});
    rest = rest.subspan(size);
  }
  return PagedIfNeeded(
      {std::move(view), Listed(std::move(steps)), /*layout=*/nullptr});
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
