#include "jagfeed/client/client.h"

#include <cstdlib>
#include <map>

#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/address.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed {
namespace {

absl::StatusOr<Dataset> MakeHandle(
    std::shared_ptr<const internal::Connection> connection,
    const v1::Dataset& dataset) {
  auto state = std::make_shared<internal::ViewState>();
  state->connection = std::move(connection);
  JAGFEED_RETURN_IF_ERROR(state->PointAt(dataset));
  return Dataset(std::move(state));
}

// Replicas are interchangeable, so to name shards as replicas would read one
// part at random.
absl::Status CheckNotShards(const internal::Connection& connection,
                            const v1::DescribeDatasetRequest& request,
                            const v1::ShardPart& part) {
  for (const auto& link : connection.Links()) {
    if (link->lost()) continue;
    v1::DescribeDatasetResponse other;
    const absl::Status status =
        link->Ask("DescribeDataset", request, other, connection.interrupt());
    if (absl::IsCancelled(status)) return status;
    connection.NoteFailure(*link, status);
    const v1::ShardPart& its = other.dataset().part();
    if (status.ok() && its.load_id() == part.load_id() &&
        its.index() != part.index()) {
      return InDataset(
          FailedPrecondition(Quoted(connection.address()),
                             " names shards, not replicas; connect to each, "
                             "and concat their parts"),
          request.name());
    }
  }
  return absl::OkStatus();
}

using Connections =
    std::map<std::string, std::shared_ptr<const internal::Connection>>;

absl::StatusOr<std::shared_ptr<internal::ViewState>> RestoreState(
    const v1::SavedView& saved,
    std::shared_ptr<const internal::Connection> connection,
    const Connections& others) {
  auto state = std::make_shared<internal::ViewState>();
  state->connection = std::move(connection);
  state->spec = saved.view();
  for (const std::string& bytes : saved.lists()) {
    JAGFEED_ASSIGN_OR_RETURN(const Buffer list, Buffer::Copy(AsBytes(bytes)));
    state->lists.emplace(PositionsDigest(list.span<const int64_t>()), list);
  }
  for (const v1::SavedView& shard : saved.shards()) {
    const auto its = others.find(shard.address());
    if (its == others.end())
      return InvalidArgument("the view needs a client of ",
                             Quoted(shard.address()));
    JAGFEED_ASSIGN_OR_RETURN(auto part, RestoreState(shard, its->second, {}));
    JAGFEED_RETURN_IF_ERROR(part->Resolve());
    JAGFEED_ASSIGN_OR_RETURN(v1::Outline outline, part->Outline());
    state->shards.push_back({std::move(part), std::move(outline)});
  }
  return state;
}

}  // namespace

absl::StatusOr<std::string> Client::DefaultAddress() {
  const char* given = std::getenv("JAGFEED_ADDRESS");
  if (given != nullptr && *given != 0) return given;
  return wire::Address::Default();
}

absl::StatusOr<Client> Client::Connect(const std::string& address,
                                       ClientOptions options) {
  JAGFEED_ASSIGN_OR_RETURN(
      auto connection, internal::Connection::Open(address, std::move(options)));
  v1::ListDatasetsResponse response;
  JAGFEED_RETURN_IF_ERROR(
      connection->Ask("ListDatasets", v1::ListDatasetsRequest(), response));
  if (response.read_only()) connection->NoteReadOnly();
  return Client(std::move(connection));
}

absl::StatusOr<Dataset> Client::Create(const std::string& name,
                                       const Schema& schema,
                                       const CreateOptions& options) const {
  v1::CreateDatasetRequest request;
  request.set_name(name);
  *request.mutable_fields() = wire::ToProto(schema);
  request.set_reserve_rows(options.reserve_rows);
  request.set_reserve_bytes(options.reserve_bytes);
  request.set_device(options.device.ToString());
  request.set_instance(RandomId());
  if (options.draft) request.mutable_draft()->set_replace(options.replace);
  if (options.part) *request.mutable_part() = wire::ToProto(*options.part);
  v1::CreateDatasetResponse response;
  JAGFEED_RETURN_IF_ERROR(
      connection_->Change("CreateDataset", request, response));
  JAGFEED_ASSIGN_OR_RETURN(Dataset dataset,
                           MakeHandle(connection_, response.dataset()));
  if (response.dataset().has_part() == options.part.has_value()) return dataset;
  dataset.Drop().IgnoreError();
  return FailedPrecondition("the server at ", Quoted(connection_->address()),
                            " is too old to hold a part of a set; upgrade it");
}

absl::StatusOr<Dataset> Client::Open(const std::string& name) const {
  v1::DescribeDatasetRequest request;
  request.set_name(name);
  v1::DescribeDatasetResponse response;
  JAGFEED_RETURN_IF_ERROR(
      connection_->Ask("DescribeDataset", request, response));
  if (connection_->replicated() && response.dataset().has_part())
    JAGFEED_RETURN_IF_ERROR(
        CheckNotShards(*connection_, request, response.dataset().part()));
  return MakeHandle(connection_, response.dataset());
}

absl::StatusOr<View> Client::Restore(const std::string& saved,
                                     const std::vector<Client>& others) const {
  v1::SavedView parsed;
  if (!parsed.ParseFromString(saved))
    return InvalidArgument("this is not a saved view");
  Connections connections = {{connection_->address(), connection_}};
  for (const Client& other : others)
    connections.emplace(other.connection_->address(), other.connection_);
  JAGFEED_ASSIGN_OR_RETURN(auto state,
                           RestoreState(parsed, connection_, connections));
  if (parsed.view().parts().empty() && !parsed.view().has_snapshot_rows()) {
    JAGFEED_ASSIGN_OR_RETURN(const v1::Dataset dataset,
                             state->DescribeDataset(connection_->interrupt()));
    return MakeHandle(connection_, dataset);
  }
  JAGFEED_RETURN_IF_ERROR(state->Resolve());
  return View(std::move(state));
}

absl::StatusOr<std::vector<std::string>> Client::Datasets() const {
  v1::ListDatasetsResponse response;
  JAGFEED_RETURN_IF_ERROR(
      connection_->Ask("ListDatasets", v1::ListDatasetsRequest(), response));
  return std::vector(response.names().begin(), response.names().end());
}

absl::StatusOr<Exporter> Client::ServeMetrics(
    const std::string& address) const {
  JAGFEED_RETURN_IF_ERROR(internal::CheckNotForked());
  // A port alone would mean every interface.
  if (address.find(':') == std::string::npos) {
    return InvalidArgument("address ", Quoted(address), " is not HOST:PORT");
  }
  JAGFEED_ASSIGN_OR_RETURN(
      auto exposer, wire::Expose(address, connection_->meter().registry()));
  const int port = exposer->GetListeningPorts().front();
  return Exporter{port,
                  {exposer.release(), [](const prometheus::Exposer* listener) {
                     if (!internal::Forked()) delete listener;
                   }}};
}

absl::Status Client::Drop(const std::string& name) const {
  JAGFEED_RETURN_IF_ERROR(connection_->CheckWritable());
  // Naming the instance makes the drop safe to retry: it cannot hit a
  // successor. A damaged dataset has none to name, and can still be dropped.
  const absl::StatusOr<Dataset> dataset = Open(name);
  if (absl::IsNotFound(dataset.status()) ||
      absl::IsUnavailable(dataset.status()) ||
      absl::IsCancelled(dataset.status())) {
    return dataset.status();
  }
  if (dataset.ok()) return dataset->Drop();
  v1::Dataset damaged;
  damaged.set_name(name);
  JAGFEED_ASSIGN_OR_RETURN(const Dataset handle,
                           MakeHandle(connection_, damaged));
  return handle.Drop();
}

}  // namespace jagfeed
