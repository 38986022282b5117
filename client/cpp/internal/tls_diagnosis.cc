#include "jagfeed/client/internal/tls_diagnosis.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "jagfeed/client/internal/link.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/address.h"

namespace jagfeed::internal {
namespace {

// A TLS connection on a non-blocking socket, whose waits end at a deadline.
class Probe {
 public:
  Probe(SSL_CTX& context, Descriptor socket, const Interrupt& interrupt)
      : socket_(std::move(socket)),
        ssl_(SSL_new(&context), SSL_free),
        interrupt_(interrupt) {
    static constexpr std::array<unsigned char, 3> kHttp2 = {2, 'h', '2'};
    SSL_set_fd(ssl(), socket_.get());
    SSL_set_alpn_protos(ssl(), kHttp2.data(), kHttp2.size());
    SSL_set_cert_cb(
        ssl(),
        [](SSL*, void* asked) -> int {
          return *static_cast<bool*>(asked) = true;
        },
        &asked_for_certificate_);
  }

  SSL* ssl() const { return ssl_.get(); }
  bool asked_for_certificate() const { return asked_for_certificate_; }

  // Repeats an OpenSSL call for as long as it would block, and returns whether
  // it succeeded.
  absl::StatusOr<bool> Run(auto call) const {
    for (int16_t event = POLLOUT;;) {
      for (pollfd watched = {socket_.get(), event, 0};
           poll(&watched, 1, absl::ToInt64Milliseconds(kInterruptInterval)) <
           1;) {
        JAGFEED_RETURN_IF_ERROR(interrupt_());
        if (absl::Now() > deadline_)
          return absl::UnavailableError("the server is silent");
      }
      ERR_clear_error();
      const int outcome = SSL_get_error(ssl(), call(ssl()));
      if (outcome != SSL_ERROR_WANT_READ && outcome != SSL_ERROR_WANT_WRITE)
        return outcome == SSL_ERROR_NONE;
      event = outcome == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    }
  }

 private:
  const Descriptor socket_;
  const std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  const Interrupt& interrupt_;
  const absl::Time deadline_ = absl::Now() + absl::Seconds(1.5);
  bool asked_for_certificate_ = false;
};

// Returns the mistake, or nothing.
absl::StatusOr<std::string> FindMistake(Descriptor socket,
                                        const std::string& server_name,
                                        const wire::TlsFiles* files,
                                        const Interrupt& interrupt) {
  JAGFEED_ASSIGN_OR_RETURN(
      const wire::SslContext context,
      (files != nullptr ? *files : wire::TlsFiles()).NewContext());
  if (files != nullptr && files->contents().authority.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
    // These are where gRPC looks, which a bundled OpenSSL does not know.
    for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",
                             "/etc/pki/tls/certs/ca-bundle.crt",
                             static_cast<const char*>(std::getenv(
                                 "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"))}) {
      if (path != nullptr)
        SSL_CTX_load_verify_locations(context.get(), path, nullptr);
    }
  }
  Probe probe(*context, std::move(socket), interrupt);
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(server_name, "["), "]"));
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(probe.ssl()),
                                    host.c_str()) != 1) {
    SSL_set1_host(probe.ssl(), host.c_str());
    SSL_set_tlsext_host_name(probe.ssl(), host.c_str());
  }

  JAGFEED_ASSIGN_OR_RETURN(bool connected, probe.Run(SSL_connect));
  if (SSL_get_peer_cert_chain(probe.ssl()) == nullptr) {
    const int reason = ERR_GET_REASON(ERR_peek_error());
    const bool plain = reason == SSL_R_WRONG_VERSION_NUMBER ||
                       reason == SSL_R_PACKET_LENGTH_TOO_LONG;
    return files != nullptr && plain
               ? "the server does not use TLS, and this client does"
               : "";
  }
  if (files == nullptr) return "the server uses TLS, and this client does not";
  const int64_t verdict = SSL_get_verify_result(probe.ssl());
  if (verdict == X509_V_ERR_HOSTNAME_MISMATCH ||
      verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
    return absl::StrCat("the server's certificate is not for the name ",
                        Quoted(host));
  if (verdict != X509_V_OK)
    return absl::StrCat("the server's certificate is not trusted: ",
                        X509_verify_cert_error_string(verdict));
  if (!probe.asked_for_certificate()) return "";

  // In TLS 1.3 a server refuses a certificate only after the client's handshake
  // has ended. A gRPC server that accepts it sends its settings.
  if (char byte = 0; connected) {
    JAGFEED_ASSIGN_OR_RETURN(connected, probe.Run([&byte](SSL* ssl) {
      return SSL_read(ssl, &byte, 1);
    }));
  }
  if (connected) return "";
  return files->contents().certificate.empty()
             ? "the server requires a client certificate"
             : "the server refused this client's certificate";
}

}  // namespace

absl::Status DiagnoseTls(const std::string& address,
                         const std::string& server_name,
                         const wire::TlsFiles* files,
                         const Interrupt& interrupt) {
  const auto resolved = wire::Address::Resolve(address);
  Descriptor socket =
      resolved.ok() ? resolved->front().Connect() : Descriptor();
  if (!socket.valid()) return absl::OkStatus();

  // OpenSSL writes without MSG_NOSIGNAL, and the program may not ignore
  // SIGPIPE.
  sigset_t pipe;
  sigset_t before;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, &before);
  const absl::Cleanup restore = [&] {
    const timespec now = {};
    sigtimedwait(&pipe, nullptr, &now);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    ERR_clear_error();
  };
  const absl::StatusOr<std::string> mistake =
      FindMistake(std::move(socket), server_name, files, interrupt);
  if (!mistake.ok())
    return absl::IsUnavailable(mistake.status()) ? absl::OkStatus()
                                                 : mistake.status();
  if (mistake->empty()) return absl::OkStatus();
  return absl::UnauthenticatedError(
      absl::StrCat("TLS with ", Quoted(address), " failed: ", *mistake));
}

}  // namespace jagfeed::internal
