#include "jagfeed/client/client.h"

#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed {
namespace {

absl::StatusOr<Dataset> MakeHandle(
    std::shared_ptr<const internal::Connection> connection,
    const v1::Dataset& dataset) {
  auto state = std::make_shared<internal::ViewState>();
  state->connection = std::move(connection);
  state->spec.set_dataset(dataset.name());
  state->spec.set_instance(dataset.instance());
  JAGFEED_ASSIGN_OR_RETURN(state->schema, wire::FromProto(dataset.fields()));
  return Dataset(std::move(state));
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& address,
                                       ClientOptions options) {
  JAGFEED_ASSIGN_OR_RETURN(
      auto connection, internal::Connection::Open(address, std::move(options)));
  Client client(std::move(connection));
  JAGFEED_RETURN_IF_ERROR(client.Datasets().status());
  return client;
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
  v1::CreateDatasetResponse response;
  JAGFEED_RETURN_IF_ERROR(connection_->Ask("CreateDataset", request, response));
  return MakeHandle(connection_, response.dataset());
}

absl::StatusOr<Dataset> Client::Open(const std::string& name) const {
  v1::DescribeDatasetRequest request;
  request.set_name(name);
  v1::DescribeDatasetResponse response;
  JAGFEED_RETURN_IF_ERROR(
      connection_->Ask("DescribeDataset", request, response));
  return MakeHandle(connection_, response.dataset());
}

absl::StatusOr<View> Client::Restore(const std::string& saved) const {
  v1::SavedView parsed;
  if (!parsed.ParseFromString(saved))
    return InvalidArgument("this is not a saved view");
  auto state = std::make_shared<internal::ViewState>();
  state->connection = connection_;
  state->spec = parsed.view();
  for (const std::string& bytes : parsed.lists()) {
    JAGFEED_ASSIGN_OR_RETURN(const Buffer list, Buffer::Copy(AsBytes(bytes)));
    state->lists.emplace(wire::PositionsDigest(list.span<const int64_t>()),
                         list);
  }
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
