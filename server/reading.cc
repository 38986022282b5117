#include "jagfeed/server/reading.h"

#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::server {
namespace {

absl::StatusOr<Snapshot> Latest(const Catalog& catalog, const v1::View& view) {
  JAGFEED_ASSIGN_OR_RETURN(const auto store,
                           catalog.Find(view.dataset(), view.instance()));
  return *store->snapshot();
}

absl::StatusOr<Reading> Resolve(Snapshot snapshot, const v1::View& view,
                                const v1::CollateOptions& collate) {
  if (view.has_snapshot_rows()) {
    if (view.snapshot_rows() < 0 || view.snapshot_rows() > snapshot.rows) {
      return FailedPrecondition(
          "the cursor or view is for other data: it needs ",
          view.snapshot_rows(), " rows, and there are ", snapshot.rows);
    }
    snapshot.rows = view.snapshot_rows();
  }
  Reading reading;
  reading.view = std::make_shared<ResolvedView>(snapshot);
  JAGFEED_ASSIGN_OR_RETURN(const CollateOptions options,
                           wire::FromProto(collate));
  JAGFEED_ASSIGN_OR_RETURN(reading.layout,
                           ResolveLayout(reading.view->schema(), options));
  return reading;
}

}  // namespace

absl::StatusOr<Reading> ResolveBatch(const Catalog& catalog,
                                     const v1::GetBatchRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(Snapshot snapshot, Latest(catalog, request.view()));
  JAGFEED_ASSIGN_OR_RETURN(
      Reading reading,
      Resolve(std::move(snapshot), request.view(), request.collate()));
  JAGFEED_ASSIGN_OR_RETURN(
      reading.steps, PlanOneStep(*reading.view, wire::AsSpan(request.rows())));
  return reading;
}

absl::StatusOr<Reading> ResolveEpoch(const Catalog& catalog,
                                     const v1::Epoch& epoch) {
  v1::View view = epoch.view();
  if (epoch.has_cursor())
    view.set_snapshot_rows(epoch.cursor().snapshot_rows());
  JAGFEED_ASSIGN_OR_RETURN(const Snapshot snapshot, Latest(catalog, view));
  JAGFEED_ASSIGN_OR_RETURN(Reading reading,
                           Resolve(snapshot, view, epoch.collate()));

  const PlanOptions options = wire::FromProto(epoch.plan());
  JAGFEED_ASSIGN_OR_RETURN(
      std::unique_ptr<EpochPlan> plan,
      EpochPlan::Create(
          reading.view, options,
          epoch.has_cursor() ? epoch.cursor().epoch() : epoch.number()));
  if (options.world_size > 1 && !snapshot.sealed) {
    return FailedPrecondition(
        "ranks must agree on its rows, so a world_size above 1 needs it "
        "sealed");
  }
  if (epoch.has_cursor()) {
    JAGFEED_RETURN_IF_ERROR(plan->Seek(wire::FromProto(epoch.cursor())));
  }
  reading.start = plan->cursor();
  reading.epoch_steps = plan->steps();
  reading.steps = std::move(plan);
  return reading;
}

}  // namespace jagfeed::server
