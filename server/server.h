#ifndef JAGFEED_SERVER_SERVER_H_
#define JAGFEED_SERVER_SERVER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace jagfeed::server {

// One member for each flag in docs/server.md.
struct ServerOptions {
  std::string listen = "127.0.0.1:7455";
  std::string metrics_listen = "127.0.0.1:7456";
  std::string data_dir = "./jagfeed-data";
  bool in_memory = false;
  int64_t memory_limit = 0;  // For datasets in memory. 0: a share of the total.
  bool insecure = false;
  double push_timeout_seconds = 30;
};

// A running server. Destroying it gives calls a moment to finish, and cancels
// the rest.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(
      const ServerOptions& options);

  virtual ~Server() = default;

  // With the ports that were actually bound.
  virtual std::string address() const = 0;
  virtual std::string metrics_address() const = 0;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_SERVER_H_
