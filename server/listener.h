#ifndef JAGFEED_SERVER_LISTENER_H_
#define JAGFEED_SERVER_LISTENER_H_

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "grpcpp/server_builder.h"
#include "jagfeed/core/store/volume.h"
#include "jagfeed/proto/address.h"
#include "jagfeed/server/acceptor.h"

namespace jagfeed::server {

// The socket on which the server takes calls. It accepts connections itself, so
// that it can bound them, and hands them to gRPC. It also answers CheckHealth.
class Listener {
 public:
  using Grpc = grpc::experimental::ExternalConnectionAcceptor;

  // Connections queue from now on, until Start.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(
      const wire::Address& address);
  ~Listener();

  // With the port that was bound.
  const wire::Address& address() const { return address_; }

  // `grpc` must outlive this. `health` must not wait.
  void Start(Grpc& grpc, std::function<absl::Status()> health);

 private:
  wire::Address address_;
  FileLock lock_;  // Of a Unix socket's path.
  Descriptor socket_;
  std::optional<Acceptor> acceptor_;
};

// Asks the server that has this --listen whether it is healthy. The question is
// one line of plain text, so it needs no token and no certificate.
absl::Status CheckHealth(const std::string& listen);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_LISTENER_H_
