#include "jagfeed/server/unary.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/plan_stats.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/proto/convert_view.h"
#include "jagfeed/server/reading.h"

namespace jagfeed::server {
namespace {

v1::Dataset Describe(const std::string& name, const Store& store) {
  const std::shared_ptr<const Snapshot> snapshot = store.snapshot();
  const Manifest& manifest = *snapshot->manifest;
  v1::Dataset dataset;
  dataset.set_name(name);
  dataset.set_instance(manifest.instance);
  *dataset.mutable_fields() = wire::ToProto(manifest.schema);
  dataset.set_rows(snapshot->rows);
  dataset.set_sealed(snapshot->sealed);
  dataset.set_stored_bytes(snapshot->StoredBytes());
  dataset.set_device(snapshot->device.ToString());
  dataset.set_fingerprint(snapshot->Fingerprint());
  if (manifest.part) *dataset.mutable_part() = wire::ToProto(*manifest.part);
  return dataset;
}

// Calls change(the store that the request names), and describes the result.
template <typename Response>
absl::StatusOr<Response> Change(const Catalog& catalog, const auto& request,
                                auto change) {
  JAGFEED_ASSIGN_OR_RETURN(
      const auto store,
      catalog.FindOrDraft(request.name(), request.instance()));
  JAGFEED_RETURN_IF_ERROR(change(*store));
  Response response;
  *response.mutable_dataset() = Describe(request.name(), *store);
  return response;
}

}  // namespace

absl::StatusOr<v1::CreateDatasetResponse> Answer(
    Engine& engine, const v1::CreateDatasetRequest& request) {
  NewDataset dataset = {
      .manifest = {request.instance(), {}},
      .reservation = {request.reserve_rows(), request.reserve_bytes()},
      .draft = request.has_draft(),
      .replace = request.draft().replace()};
  JAGFEED_ASSIGN_OR_RETURN(
      dataset.device,
      Device::Parse(request.device().empty() ? "cpu" : request.device()));
  JAGFEED_ASSIGN_OR_RETURN(dataset.manifest.schema,
                           wire::FromProto(request.fields()));
  if (request.has_part()) {
    JAGFEED_ASSIGN_OR_RETURN(dataset.manifest.part,
                             wire::FromProto(request.part()));
  }
  JAGFEED_ASSIGN_OR_RETURN(
      const auto store,
      engine.catalog.Create(request.name(), std::move(dataset)));
  v1::CreateDatasetResponse response;
  *response.mutable_dataset() = Describe(request.name(), *store);
  return response;
}

absl::StatusOr<v1::PublishDatasetResponse> Answer(
    Engine& engine, const v1::PublishDatasetRequest& request) {
  JAGFEED_RETURN_IF_ERROR(
      request.stage_only()
          ? engine.catalog.Stage(request.name(), request.instance())
          : engine.catalog.Publish(request.name(), request.instance()));
  return v1::PublishDatasetResponse();
}

absl::StatusOr<v1::ListDatasetsResponse> Answer(
    Engine& engine, const v1::ListDatasetsRequest& /*request*/) {
  v1::ListDatasetsResponse response;
  wire::Append(engine.catalog.Names(), *response.mutable_names());
  response.set_read_only(engine.catalog.read_only());
  return response;
}

absl::StatusOr<v1::DescribeDatasetResponse> Answer(
    Engine& engine, const v1::DescribeDatasetRequest& request) {
  engine.catalog.Refresh(request.name());
  JAGFEED_ASSIGN_OR_RETURN(
      const auto store,
      engine.catalog.FindOrDraft(request.name(), request.instance()));
  v1::DescribeDatasetResponse response;
  v1::Dataset& dataset = *response.mutable_dataset() =
      Describe(request.name(), *store);
  if (const auto successor = engine.catalog.FindSuccessor(request.name());
      successor.value_or(store) != store)
    *dataset.mutable_successor() = Describe(request.name(), **successor);
  return response;
}

absl::StatusOr<v1::SealDatasetResponse> Answer(
    Engine& engine, const v1::SealDatasetRequest& request) {
  return Change<v1::SealDatasetResponse>(
      engine.catalog, request, [](Store& store) { return store.Seal(); });
}

absl::StatusOr<v1::MoveDatasetResponse> Answer(
    Engine& engine, const v1::MoveDatasetRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Device device,
                           Device::Parse(request.device()));
  return Change<v1::MoveDatasetResponse>(
      engine.catalog, request,
      [&](Store& store) { return store.MoveTo(device); });
}

absl::StatusOr<v1::DropDatasetResponse> Answer(
    Engine& engine, const v1::DropDatasetRequest& request) {
  JAGFEED_RETURN_IF_ERROR(
      engine.catalog.Drop(request.name(), request.instance()));
  return v1::DropDatasetResponse();
}

absl::StatusOr<v1::DescribeViewResponse> Answer(
    Engine& engine, const v1::DescribeViewRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           ResolveView(engine.resolver, request.view()));
  v1::DescribeViewResponse response;
  response.set_rows(resolved.view->rows());
  *response.mutable_fields() = wire::ToProto(resolved.view->schema());
  for (const DatasetSpec& table : resolved.tables) {
    response.add_instances(table.instance);
    response.add_snapshot_rows(table.rows.value_or(0));
    response.add_fingerprints(table.fingerprint.value_or(0));
  }
  for (const auto& [name, part] : resolved.parts)
    (*response.mutable_parts())[name] = wire::ToProto(part);
  if (request.with_outline()) {
    JAGFEED_ASSIGN_OR_RETURN(const OutlineSpec outline,
                             engine.resolver.OutlineOf(resolved));
    *response.mutable_outline() = wire::ToProto(outline);
  }
  return response;
}

absl::StatusOr<v1::PlanEpochResponse> Answer(
    Engine& engine, const v1::PlanEpochRequest& request) {
  if (request.check_only() &&
      (request.skip_steps() > 0 || request.with_stats()))
    return InvalidArgument(
        "check_only cannot be combined with skip_steps or with_stats");
  JAGFEED_ASSIGN_OR_RETURN(const EpochSpec spec,
                           wire::FromProto(request.epoch()));
  JAGFEED_ASSIGN_OR_RETURN(const CheckedEpoch epoch,
                           engine.planner.Check(spec));
  v1::PlanEpochResponse response;
  *response.mutable_cursor() = wire::ToProto(epoch.start);
  if (request.check_only() && epoch.rules.strategy != Rules::Strategy::kFixed &&
      epoch.resolved.view->rows() > 0) {
    response.set_steps(-1);
    response.set_steps_left(-1);
    return response;
  }

  JAGFEED_ASSIGN_OR_RETURN(const PlannedEpoch planned,
                           engine.planner.Plan(epoch));
  const EpochPlan& plan = *planned.whole;
  if (request.skip_steps() > 0 && !spec.cursor)
    response.mutable_cursor()->set_position(
        plan.PositionAfter(std::min(request.skip_steps(), plan.steps())));
  response.set_steps(plan.steps());
  response.set_steps_left(
      planned.rest->StepsFrom(response.cursor().position()));
  if (request.with_stats()) {
    JAGFEED_ASSIGN_OR_RETURN(const PlanStats stats,
                             engine.planner.Stats(epoch, plan));
    *response.mutable_stats() = wire::ToProto(stats);
  }
  return response;
}

}  // namespace jagfeed::server
