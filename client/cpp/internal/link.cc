#include "jagfeed/client/internal/link.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "grpcpp/channel.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "jagfeed/client/internal/call.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/credentials.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::internal {
namespace {

std::atomic<bool> forked = false;

grpc::ChannelArguments ChannelArguments(absl::Duration timeout) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(wire::kMaxMessageBytes);
  // Proxy variables would apply even to localhost.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Retry resumes streams, which gRPC's own retries cannot.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);

  // Pings turn a silent peer into a lost connection, well within the timeout.
  const auto patience_ms = static_cast<int>(std::clamp<int64_t>(
      absl::ToInt64Milliseconds(timeout / 4), wire::kMinKeepaliveMs, 15'000));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, patience_ms);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patience_ms);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Despite its name, this is how long a connection attempt may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, patience_ms);
  // The default backoff grows to two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  return arguments;
}

bool IsLoopback(absl::string_view address) {
  const absl::string_view host = address.substr(0, address.rfind(':'));
  return absl::StartsWith(address, "unix:") || host == "localhost" ||
         host == "[::1]" ||
         (absl::StartsWith(host, "127.") &&
          host.find_first_not_of("0123456789.") == absl::string_view::npos);
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> NewChannel(
    const std::string& address, const std::string& name,
    const ClientOptions& options) {
  grpc::ChannelArguments arguments = ChannelArguments(options.timeout);
  const bool has_token = !options.token.empty() || !options.token_file.empty();
  if (!options.tls && (!has_token || options.insecure || IsLoopback(name))) {
    return grpc::CreateCustomChannel(
        address, grpc::InsecureChannelCredentials(), arguments);
  }
  const auto [ca, cert, key, server_name] = options.tls.value_or(TlsOptions());
  JAGFEED_RETURN_IF_ERROR(wire::CheckTlsFiles(ca, cert, key));
  namespace tls = grpc::experimental;
  tls::TlsChannelCredentialsOptions settings;
  if (!ca.empty() || !cert.empty()) {
    settings.set_certificate_provider(
        std::make_shared<tls::FileWatcherCertificateProvider>(
            key, cert, ca, wire::kCertificateRefreshSeconds));
  }
  if (!ca.empty()) settings.watch_root_certs();
  if (!cert.empty()) settings.watch_identity_key_cert_pairs();
  if (!server_name.empty() || address != name)
    arguments.SetSslTargetNameOverride(
        server_name.empty() ? name.substr(0, name.rfind(':')) : server_name);
  return grpc::CreateCustomChannel(address, tls::TlsCredentials(settings),
                                   arguments);
}

}  // namespace

bool Forked() { return forked; }

absl::Status CheckNotForked() {
  if (!Forked()) return absl::OkStatus();
  return FailedPrecondition(
      "jagfeed cannot run in a process forked from one that had connected; "
      "start workers with 'spawn', or use none, as the loader prefetches on "
      "its own thread");
}

absl::StatusOr<std::shared_ptr<const Link>> Link::Open(
    const std::string& address, const std::string& name,
    const ClientOptions& options) {
  JAGFEED_RETURN_IF_ERROR(CheckNotForked());
  if (address.find(':') == std::string::npos) {
    return InvalidArgument("address ", Quoted(address),
                           " is not HOST:PORT or unix:PATH");
  }
  if (options.timeout < absl::ZeroDuration()) {
    return InvalidArgument("timeout is negative");
  }
  wire::PrepareProcess();
  static std::once_flag watching_forks;
  std::call_once(watching_forks, [] {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
  });
  if (!options.token.empty())
    JAGFEED_RETURN_IF_ERROR(wire::CheckToken(options.token));
  JAGFEED_ASSIGN_OR_RETURN(auto channel, NewChannel(address, name, options));
  const std::shared_ptr<const Link> opened(
      new Link(address, options, std::move(channel)), [](const Link* link) {
        if (!Forked()) delete link;
      });
  JAGFEED_RETURN_IF_ERROR(opened->Token().status());
  return opened;
}

Link::Link(std::string address, ClientOptions options,
           std::shared_ptr<grpc::Channel> channel)
    : address_(std::move(address)),
      options_(std::move(options)),
      channel_(std::move(channel)) {}

absl::StatusOr<std::string> Link::Token() const {
  if (options_.token_file.empty()) return options_.token;
  absl::StatusOr<std::vector<std::string>> tokens =
      wire::ReadTokens(options_.token_file);
  const std::lock_guard lock(token_mutex_);
  if (tokens.ok() && !tokens->empty()) last_token_ = tokens->front();
  // The file may be in the middle of its renewal.
  if (last_token_.empty()) JAGFEED_RETURN_IF_ERROR(tokens.status());
  return last_token_;
}

bool Link::lost() const {
  if (lost_ &&
      channel_->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY)
    lost_ = false;
  return lost_;
}

absl::Status Link::Ask(const char* method,
                       const google::protobuf::MessageLite& request,
                       google::protobuf::MessageLite& response,
                       const Interrupt& interrupt) const {
  const absl::Time start = absl::Now();
  Call call(*this, method, interrupt);
  JAGFEED_RETURN_IF_ERROR(call.Send(request, /*last=*/true).status());
  JAGFEED_RETURN_IF_ERROR(call.ReceiveOnly(response));
  round_trip_us_ = absl::ToInt64Microseconds(
      std::clamp(absl::Now() - start, absl::ZeroDuration(), round_trip()));
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
