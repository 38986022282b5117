#include "jagfeed/server/server.h"

#include <chrono>
#include <filesystem>
#include <optional>
#include <thread>
#include <utility>

#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/periodic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/proto/address.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/certificates.h"
#include "jagfeed/server/gate.h"
#include "jagfeed/server/health.h"
#include "jagfeed/server/listener.h"
#include "jagfeed/server/service.h"
#include "prometheus/exposer.h"

namespace jagfeed::server {
namespace {

// Short, because clients retry, and an idle one may take all of it to hang up.
constexpr std::chrono::milliseconds kStopGrace{250};
constexpr int kKeepaliveMs = 60'000;

using wire::Address;

// A name is looked up once, so that what is checked is what is bound.
absl::StatusOr<Address> ResolveListener(const char* flag,
                                        const std::string& text, bool allowed,
                                        const char* lack, const char* remedy) {
  const auto addresses = Address::Resolve(text);
  JAGFEED_RETURN_IF_ERROR(Within(addresses.status(), flag));
  if (!addresses->front().local && !allowed) {
    return FailedPrecondition(flag, " ", Quoted(text),
                              " can be reached from other machines, and ", lack,
                              "; pass ", remedy, " to allow that");
  }
  return addresses->front();
}

absl::StatusOr<std::unique_ptr<Volume>> OpenVolume(
    const ServerOptions& options) {
  namespace fs = std::filesystem;
  if (options.in_memory)
    return NewMemoryVolume(options.memory_limit > 0 ? options.memory_limit
                                                    : UsableMemory() / 10 * 7);
  const fs::path root =
      options.data_dir.empty() ? "./jagfeed-data" : options.data_dir;
  if (options.read_only) return OpenReadOnlyVolume(root);
  // Version 0.1.0 made this folder open for others to list, which shows the
  // datasets' names.
  if (std::error_code ignored; options.data_dir.empty())
    fs::permissions(root, fs::perms::group_all | fs::perms::others_all,
                    fs::perm_options::remove, ignored);
  return OpenDiskVolume(root);
}

void ConfigureTransport(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(wire::kMaxMessageBytes);
  // Pings find clients that vanished. The SDK's own pings must be tolerated.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
      wire::kMinKeepaliveMs / 2);
}

class WithoutReflection final : public grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>*
                         plugins) override {
    std::erase_if(*plugins, [](const auto& plugin) {
      return plugin->name() == "proto_server_reflection";
    });
  }
};

class RunningServer final : public Server {
 public:
  ~RunningServer() override { Stop(); }

  void Stop() override {
    listener_.reset();
    health_.reset();
    if (grpc_ == nullptr) return;
    grpc_->GetHealthCheckService()->Shutdown();
    grpc_->Shutdown(std::chrono::system_clock::now() + kStopGrace);
    grpc_.reset();
  }

  absl::Status Start(const ServerOptions& options) {
    wire::PrepareProcess();
    JAGFEED_ASSIGN_OR_RETURN(
        gate_, Gate::Create(options.token_file, options.read_token_file));
    if (!options.tls_cert.empty() || !options.tls_key.empty()) {
      JAGFEED_ASSIGN_OR_RETURN(
          certificates_,
          Certificates::Read(
              {options.tls_client_ca, options.tls_cert, options.tls_key}));
    } else if (!options.tls_client_ca.empty()) {
      return InvalidArgument("--tls-client-ca needs --tls-cert and --tls-key");
    }
    const bool authenticates =
        gate_->needs_token() || !options.tls_client_ca.empty();
    JAGFEED_ASSIGN_OR_RETURN(const std::string listen, options.listen.empty()
                                                           ? Address::Default()
                                                           : options.listen);
    JAGFEED_ASSIGN_OR_RETURN(
        address_,
        ResolveListener(
            "--listen", listen,
            (certificates_ && authenticates) || options.insecure,
            "needs both --tls-cert and either tokens or --tls-client-ca",
            "--insecure"));

    Buffer::Budget().set_limit(options.working_memory > 0
                                   ? options.working_memory
                                   : UsableMemory() / 5);
    Buffer::Budget().set_advice("; see --working-memory");
    JAGFEED_ASSIGN_OR_RETURN(auto volume, OpenVolume(options));
    JAGFEED_ASSIGN_OR_RETURN(
        catalog_,
        Catalog::Open(std::move(volume), std::chrono::duration<double>(
                                             options.draft_timeout_seconds)));
    engine_.emplace(*catalog_);
    auto hand_over = HandOver::Start(*catalog_, options.share_socket);
    JAGFEED_RETURN_IF_ERROR(Within(hand_over.status(), "--share-socket"));
    hand_over_ = *std::move(hand_over);
    JAGFEED_ASSIGN_OR_RETURN(listener_, Listener::Bind(address_));
    address_ = listener_->address();

    // Every user of the host can read the metrics, so by default they name the
    // datasets only if every user could list those anyway.
    const bool open_to_all = !address_.is_unix() && !authenticates;
    metrics_ = std::make_shared<Metrics>(
        *catalog_, open_to_all || options.metrics_public || options.insecure);
    JAGFEED_RETURN_IF_ERROR(StartMetrics(options));
    service_ =
        Service::Create(options, *gate_, *engine_, *hand_over_, *metrics_);
    housekeeper_ = EverySecond([this](const std::stop_token&) {
      gate_->Refresh();
      hand_over_->DropStaleTickets();
      if (certificates_) certificates_->Refresh();
    });
    return StartGrpc();
  }

  std::string address() const override { return address_.ToString(); }
  std::string metrics_address() const override {
    return exposer_ ? metrics_address_.ToString() : "none";
  }

 private:
  absl::Status StartMetrics(const ServerOptions& options) {
    const std::string listen =
        options.metrics_listen.value_or("127.0.0.1:7456");
    if (listen.empty()) return absl::OkStatus();
    JAGFEED_ASSIGN_OR_RETURN(
        metrics_address_,
        ResolveListener("--metrics-listen", listen,
                        options.insecure || options.metrics_public,
                        "has no encryption or authentication",
                        "--metrics-public or --insecure"));
    if (metrics_address_.is_unix())
      return InvalidArgument("--metrics-listen must be HOST:PORT");
    auto exposer = wire::Expose(metrics_address_.ToString(), metrics_);
    // Another user's server may have the port, and must not keep this one from
    // starting.
    if (!exposer.ok() && options.listen.empty() && !options.metrics_listen)
      exposer = wire::Expose("127.0.0.1:0", metrics_);
    JAGFEED_RETURN_IF_ERROR(Within(exposer.status(), "--metrics-listen"));
    exposer_ = *std::move(exposer);
    metrics_address_.port = exposer_->GetListeningPorts().front();
    return absl::OkStatus();
  }

  absl::Status StartGrpc() {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    // Reflection could not be made to ask for a token.
    if (gate_->needs_token())
      builder.SetOption(std::make_unique<WithoutReflection>());
    ConfigureTransport(builder);
    service_->AddTo(builder);
    connections_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        certificates_ ? certificates_->NewCredentials()
                      : grpc::InsecureServerCredentials());
    grpc_ = builder.BuildAndStart();
    if (grpc_ == nullptr) return absl::InternalError("gRPC did not start");
    HealthMonitor& health = health_.emplace(*grpc_, *catalog_);
    listener_->Start(*connections_, [&health] { return health.status(); });
    return absl::OkStatus();
  }

  // Each uses those before it.
  Address address_;
  Address metrics_address_;
  std::unique_ptr<Gate> gate_;
  std::optional<Certificates> certificates_;
  std::unique_ptr<Catalog> catalog_;
  std::optional<Engine> engine_;
  std::unique_ptr<HandOver> hand_over_;
  std::shared_ptr<Metrics> metrics_;
  std::unique_ptr<Service> service_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  std::jthread housekeeper_;
  std::unique_ptr<Listener::Grpc> connections_;
  std::unique_ptr<grpc::Server> grpc_;
  std::optional<HealthMonitor> health_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  auto server = std::make_unique<RunningServer>();
  JAGFEED_RETURN_IF_ERROR(server->Start(options));
  return server;
}

}  // namespace jagfeed::server
