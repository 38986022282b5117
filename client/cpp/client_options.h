#ifndef JAGFEED_CLIENT_CLIENT_OPTIONS_H_
#define JAGFEED_CLIENT_CLIENT_OPTIONS_H_

#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace jagfeed {

// Asked about twenty times a second, on the thread that is waiting. An error
// ends the wait and becomes its result. Use CANCELLED.
using Interrupt = std::function<absl::Status()>;

// Paths of PEM files, which are read again when they change.
struct TlsOptions {
  std::string ca_file = {};  // Default: the system's authorities.
  // For a server that asks for a certificate.
  std::string cert_file = {};
  std::string key_file = {};
  std::string server_name =
      {};  // In its certificate. Default: the address's host.
};

struct ClientOptions {
  // How long a connection may stay lost before a call gives up.
  absl::Duration timeout = absl::Seconds(60);
  // On the server's host, read values straight from its memory.
  bool shared_memory = true;
  // Set at most one. The file's first token is read for each call.
  std::string token = {};
  std::string token_file = {};
  // With a token, and an address that is not loopback, TLS is the default.
  std::optional<TlsOptions> tls = {};
  bool insecure = false;  // Turns that default off.
  // Makes every wait interruptible, as by Ctrl-C.
  Interrupt interrupt = [] { return absl::OkStatus(); };
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_CLIENT_OPTIONS_H_
