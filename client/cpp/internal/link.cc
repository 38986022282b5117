#include "jagfeed/client/internal/link.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "grpcpp/channel.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "jagfeed/client/internal/call.h"
#include "jagfeed/client/internal/tls_diagnosis.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/address.h"
#include "jagfeed/proto/credentials.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::internal {
namespace {

std::atomic<bool> forked = false;

grpc::ChannelArguments ChannelArguments(absl::Duration patience) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(wire::kMaxMessageBytes);
  // Proxy variables would apply even to localhost.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Retry resumes streams, which gRPC's own retries cannot.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);

  // Pings turn a silent peer into a lost connection, well within the timeout.
  const auto patience_ms =
      static_cast<int>(absl::ToInt64Milliseconds(patience));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, patience_ms);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patience_ms);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Despite its name, this is how long a connection attempt may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, patience_ms);
  // The default backoff grows to two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // By default a server that has moved is not looked for until 30 seconds have
  // passed.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  return arguments;
}

bool IsLoopback(absl::string_view address) {
  const absl::string_view host = address.substr(0, address.rfind(':'));
  return absl::StartsWith(address, "unix:") || host == "localhost" ||
         host == "[::1]" ||
         (absl::StartsWith(host, "127.") &&
          host.find_first_not_of("0123456789.") == absl::string_view::npos);
}

bool UsesTls(const std::string& name, const ClientOptions& options) {
  const bool has_token = !options.token.empty() || !options.token_file.empty();
  return options.tls || (has_token && !options.insecure && !IsLoopback(name));
}

std::string ServerName(const std::string& name, const ClientOptions& options) {
  if (options.tls && !options.tls->server_name.empty())
    return options.tls->server_name;
  return name.starts_with("unix:") ? "localhost"
                                   : name.substr(0, name.rfind(':'));
}

// gRPC reads an address as a URI, in which these characters of a path would
// mean more.
std::string TargetOf(const std::string& address) {
  if (!address.starts_with("unix:")) return address;
  return absl::StrReplaceAll(
      address, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}, {" ", "%20"}});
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
    const ClientOptions& options, const wire::TlsFiles& tls_files) {
  JAGFEED_RETURN_IF_ERROR(CheckNotForked());
  if (address.starts_with("unix:"))
    JAGFEED_RETURN_IF_ERROR(wire::Address::Resolve(address).status());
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
  const std::shared_ptr<const Link> opened(
      new Link(address, name, options, tls_files), [](const Link* link) {
        if (!Forked()) delete link;
      });
  JAGFEED_RETURN_IF_ERROR(opened->Token().status());
  return opened;
}

Link::Link(std::string address, const std::string& name, ClientOptions options,
           const wire::TlsFiles& tls_files)
    : address_(std::move(address)),
      options_(std::move(options)),
      server_name_(ServerName(name, options_)),
      tls_files_(UsesTls(name, options_) ? std::optional(tls_files)
                                         : std::nullopt),
      channel_(NewChannel()) {}

std::shared_ptr<grpc::Channel> Link::NewChannel() const {
  grpc::ChannelArguments arguments = ChannelArguments(patience());
  if (!tls_files_)
    return grpc::CreateCustomChannel(
        TargetOf(address_), grpc::InsecureChannelCredentials(), arguments);
  if (!address_.starts_with(server_name_ + ":"))
    arguments.SetSslTargetNameOverride(server_name_);
  const auto& [authority, certificate, key] = tls_files_->contents();
  return grpc::CreateCustomChannel(
      TargetOf(address_), grpc::SslCredentials({authority, key, certificate}),
      arguments);
}

absl::Duration Link::patience() const {
  return std::clamp(options_.timeout / 4,
                    absl::Milliseconds(wire::kMinKeepaliveMs),
                    absl::Seconds(15));
}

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

void Link::MarkLost() const {
  Clock::time_point not_yet = kNever;
  lost_since_.compare_exchange_strong(not_yet, Clock::now());
}

void Link::MarkStuck() const {
  stuck_until_ = Clock::now() + absl::ToChronoSeconds(20 * patience());
}

bool Link::lost() const {
  if (lost_since_.load() != kNever &&
      channel_->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY)
    lost_since_ = kNever;
  return lost_since_.load() != kNever || Clock::now() < stuck_until_.load();
}

bool Link::NeedsNewChannel() const {
  return lost() &&
         lost_since_.load() < Clock::now() - std::chrono::seconds(3) &&
         channel_->GetState(/*try_to_connect=*/false) ==
             GRPC_CHANNEL_TRANSIENT_FAILURE;
}

absl::Status Link::DiagnoseTls(const Interrupt& interrupt) const {
  return internal::DiagnoseTls(address_, server_name_,
                               tls_files_ ? &*tls_files_ : nullptr, interrupt);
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
