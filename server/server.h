#ifndef JAGFEED_SERVER_SERVER_H_
#define JAGFEED_SERVER_SERVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace jagfeed::server {

// One member for each flag in docs/server.md.
struct ServerOptions {
  std::string listen = {};  // Empty for the user's private socket.
  // Empty for none. If it is not set, it is port 7456 on loopback.
  std::optional<std::string> metrics_listen = {};
  std::string share_socket = {};  // Empty for an abstract one.
  std::string data_dir = {};      // Empty for ./jagfeed-data.
  bool in_memory = false;
  bool read_only = false;
  int64_t memory_limit = 0;  // For datasets in memory. 0: a share of the total.
  int64_t working_memory = 0;  // For plans, views and batches. 0: a share too.
  std::string tls_cert = {};
  std::string tls_key = {};
  std::string tls_client_ca = {};
  std::string token_file = {};
  std::string read_token_file = {};
  bool insecure = false;
  bool metrics_public = false;
  int64_t max_streams = 16384;
  double push_timeout_seconds = 30;
  double draft_timeout_seconds = 600;
};

// A running server.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      const ServerOptions& options);

  virtual ~Server() = default;

  // Gives calls a moment to finish, and cancels the rest. Destruction does this
  // too, and then takes up to two seconds to stop the metrics listener.
  virtual void Stop() = 0;

  // With the ports that were actually bound.
  virtual std::string address() const = 0;
  virtual std::string metrics_address() const = 0;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_SERVER_H_
