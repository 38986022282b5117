#include "jagfeed/server/server.h"

#include <chrono>
#include <exception>
#include <utility>
#include <vector>

#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/proto/address.h"
#include "jagfeed/proto/credentials.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/gate.h"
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

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(
    const ServerOptions& options) {
  namespace tls = grpc::experimental;
  JAGFEED_RETURN_IF_ERROR(wire::CheckTlsFiles(
      options.tls_client_ca, options.tls_cert, options.tls_key));
  const bool mutual = !options.tls_client_ca.empty();
  if (options.tls_cert.empty()) {
    if (mutual)
      return InvalidArgument("--tls-client-ca needs --tls-cert and --tls-key");
    return grpc::InsecureServerCredentials();
  }
  tls::TlsServerCredentialsOptions settings(
      std::make_shared<tls::FileWatcherCertificateProvider>(
          options.tls_key, options.tls_cert, options.tls_client_ca,
          wire::kCertificateRefreshSeconds));
  settings.watch_identity_key_cert_pairs();
  if (mutual) {
    settings.watch_root_certs();
    settings.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(settings);
}

absl::StatusOr<std::unique_ptr<Volume>> OpenVolume(
    const ServerOptions& options) {
  if (options.read_only) return OpenReadOnlyVolume(options.data_dir);
  if (!options.in_memory) return OpenDiskVolume(options.data_dir);
  return NewMemoryVolume(options.memory_limit > 0 ? options.memory_limit
                                                  : UsableMemory() / 10 * 7);
}

void ConfigureTransport(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(wire::kMaxMessageBytes);
  // By default a second server would share the port, silently.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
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
    if (grpc_ == nullptr) return;
    grpc_->GetHealthCheckService()->Shutdown();
    grpc_->Shutdown(std::chrono::system_clock::now() + kStopGrace);
    grpc_.reset();
  }

  absl::Status Start(const ServerOptions& options) {
    wire::PrepareProcess();
    JAGFEED_ASSIGN_OR_RETURN(
        gate_, Gate::Create(options.token_file, options.read_token_file));
    JAGFEED_ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
    const bool secure =
        !options.tls_cert.empty() &&
        (gate_->needs_token() || !options.tls_client_ca.empty());
    JAGFEED_ASSIGN_OR_RETURN(
        address_,
        ResolveListener(
            "--listen", options.listen, secure || options.insecure,
            "needs both --tls-cert and either tokens or --tls-client-ca",
            "--insecure"));
    if (address_.is_unix()) {
      // gRPC would remove a live server's socket and take its place.
      JAGFEED_ASSIGN_OR_RETURN(socket_lock_,
                               LockFile(address_.socket_path + ".lock"));
    }
    Buffer::LimitMemory(UsableMemory() / 5);
    JAGFEED_ASSIGN_OR_RETURN(auto volume, OpenVolume(options));
    JAGFEED_ASSIGN_OR_RETURN(
        catalog_,
        Catalog::Open(std::move(volume), std::chrono::duration<double>(
                                             options.draft_timeout_seconds)));
    auto hand_over = HandOver::Start(*catalog_, options.share_socket);
    JAGFEED_RETURN_IF_ERROR(Within(hand_over.status(), "--share-socket"));
    hand_over_ = *std::move(hand_over);
    metrics_ = std::make_shared<Metrics>(*catalog_);
    service_ = NewService(options, *gate_, *catalog_, *hand_over_, *metrics_);
    if (!options.metrics_listen.empty()) {
      JAGFEED_RETURN_IF_ERROR(StartMetrics(options));
    }
    return StartGrpc(credentials);
  }

  std::string address() const override { return address_.ToString(); }
  std::string metrics_address() const override {
    return exposer_ ? metrics_address_.ToString() : "none";
  }

 private:
  absl::Status StartMetrics(const ServerOptions& options) {
    JAGFEED_ASSIGN_OR_RETURN(
        metrics_address_,
        ResolveListener("--metrics-listen", options.metrics_listen,
                        options.insecure || options.metrics_public,
                        "has no encryption or authentication",
                        "--metrics-public or --insecure"));
    if (metrics_address_.is_unix()) {
      return InvalidArgument("--metrics-listen must be HOST:PORT");
    }
    auto exposer = wire::Expose(metrics_address_.ToString(), metrics_);
    JAGFEED_RETURN_IF_ERROR(Within(exposer.status(), "--metrics-listen"));
    exposer_ = *std::move(exposer);
    metrics_address_.port = exposer_->GetListeningPorts().front();
    return absl::OkStatus();
  }

  absl::Status StartGrpc(
      const std::shared_ptr<grpc::ServerCredentials>& credentials) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    // Reflection could not be made to ask for a token.
    if (gate_->needs_token())
      builder.SetOption(std::make_unique<WithoutReflection>());
    ConfigureTransport(builder);
    int port = 0;
    builder.AddListeningPort(address(), credentials, &port);
    builder.RegisterService(service_.get());
    std::vector<decltype(metrics_->NewInterceptorFactory())> interceptors;
    interceptors.push_back(metrics_->NewInterceptorFactory());
    builder.experimental().SetInterceptorCreators(std::move(interceptors));
    grpc_ = builder.BuildAndStart();
    if (grpc_ == nullptr) {
      return FailedPrecondition("cannot listen on ", address(),
                                "; is it in use? See --listen");
    }
    grpc_->GetHealthCheckService()->SetServingStatus(
        "jagfeed.v1.JagfeedService", true);
    address_.port = port;
    return absl::OkStatus();
  }

  // Each uses those before it.
  Address address_;
  Address metrics_address_;
  std::shared_ptr<File> socket_lock_;
  std::unique_ptr<Gate> gate_;
  std::unique_ptr<Catalog> catalog_;
  std::unique_ptr<HandOver> hand_over_;
  std::shared_ptr<Metrics> metrics_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  std::unique_ptr<grpc::Server> grpc_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(
    const ServerOptions& options) {
  auto server = std::make_unique<RunningServer>();
  JAGFEED_RETURN_IF_ERROR(server->Start(options));
  return server;
}

}  // namespace jagfeed::server
