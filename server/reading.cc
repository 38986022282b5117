#include "jagfeed/server/reading.h"

#include <deque>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/plan/paging.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::server {

Reading Paged(Reading reading) {
  reading.steps = WithPaging(reading.view, std::move(reading.steps));
  return reading;
}

absl::StatusOr<Resolved> ResolveView(const Resolver& resolver,
                                     const v1::View& view) {
  JAGFEED_ASSIGN_OR_RETURN(const ViewSpec spec, wire::FromProto(view));
  return resolver.Resolve(spec);
}

absl::StatusOr<ShardSpec> SpecOf(const v1::ShardRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(ViewSpec part, wire::FromProto(request.part()));
  JAGFEED_ASSIGN_OR_RETURN(auto operations,
                           wire::FromProto(request.operations()));
  return ShardSpec{std::move(part), request.first_row_id(),
                   std::move(operations), request.epoch()};
}

absl::StatusOr<Reading> ResolveBatch(const Resolver& resolver,
                                     const v1::GetBatchRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           ResolveView(resolver, request.view()));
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
  return Paged(
      {resolved.view, Listed({std::move(step)}), std::move(layout), bytes});
}

absl::StatusOr<Reading> ResolveEpoch(const Planner& planner,
                                     const v1::Epoch& epoch) {
  JAGFEED_ASSIGN_OR_RETURN(const EpochSpec spec, wire::FromProto(epoch));
  JAGFEED_ASSIGN_OR_RETURN(const CheckedEpoch checked, planner.Check(spec));
  JAGFEED_ASSIGN_OR_RETURN(const PlannedEpoch planned, planner.Plan(checked));
  // The next epoch is planned for as long as these steps live.
  const auto both = std::make_shared<
      std::pair<std::shared_ptr<const EpochPlan>, std::shared_ptr<const void>>>(
      planned.rest, planner.PlanAhead(spec, checked));
  return Paged({checked.resolved.view,
                StepsOf({both, planned.rest.get()}, checked.start.position,
                        spec.plan.rank),
                checked.layout, kSaturated, checked.start});
}

absl::StatusOr<Reading> ResolveShard(const ShardReader& shards,
                                     const v1::ShardRequest& request) {
  JAGFEED_RETURN_IF_ERROR(CheckBatchRows(request.step_sizes_size()));
  JAGFEED_ASSIGN_OR_RETURN(const ShardSpec spec, SpecOf(request));
  JAGFEED_ASSIGN_OR_RETURN(const auto shard, shards.Open(spec, request.hold()));
  JAGFEED_RETURN_IF_ERROR(shard->Check(wire::AsSpan(request.row_ids())));
  std::deque<Step> steps;
  RowIds rest = wire::AsSpan(request.row_ids());
  for (const int64_t size : request.step_sizes()) {
    JAGFEED_RETURN_IF_ERROR(CheckBatchRows(size));
    if (size < 1 || size > std::ssize(rest))
      return InvalidArgument("the steps' sizes do not match the rows");
    steps.push_back({.row_ids = {rest.begin(), rest.begin() + size}});
    rest = rest.subspan(size);
  }
  return Paged({shard->view, Listed(std::move(steps)), /*layout=*/nullptr});
}

absl::StatusOr<FieldSlice> ResolveSlice(const Resolver& resolver,
                                        const v1::SliceRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           ResolveView(resolver, request.view()));
  JAGFEED_ASSIGN_OR_RETURN(const Subscript subscript,
                           wire::FromProto(request.subscript()));
  return FieldSlice::Create(*resolved.view, request.field(), subscript);
}

absl::StatusOr<std::shared_ptr<const ResolvedView>> ResolveField(
    const Resolver& resolver, const v1::ShapeRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           ResolveView(resolver, request.view()));
  JAGFEED_ASSIGN_OR_RETURN(ResolvedView view,
                           resolved.view->Apply(FieldsOp{{request.field()}}));
  return std::make_shared<const ResolvedView>(std::move(view));
}

}  // namespace jagfeed::server
