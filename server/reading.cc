#include "jagfeed/server/reading.h"

#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::server {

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
  return Reading{resolved.view, JustOne(std::move(step)), std::move(layout),
                 bytes};
}

absl::StatusOr<Reading> ResolveEpoch(const Planner& planner,
                                     const v1::Epoch& epoch) {
  JAGFEED_ASSIGN_OR_RETURN(const PlannedEpoch planned, planner.Plan(epoch));
  planner.PlanAhead(epoch, planned);
  return Reading{
      planned.view,
      StepsOf(planned.rest, planned.start.position, epoch.plan().rank()),
      planned.layout, kSaturated, planned.start};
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
