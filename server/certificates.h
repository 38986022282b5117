#ifndef JAGFEED_SERVER_CERTIFICATES_H_
#define JAGFEED_SERVER_CERTIFICATES_H_

#include <array>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "jagfeed/proto/tls_files.h"

namespace jagfeed::server {

// The server's TLS credentials, which follow their files as those are renewed.
// Not thread-safe.
//
// gRPC can only watch files itself, and aborts if it finds one empty. So it
// watches copies in memory, each of which is swapped whole once the new
// contents have been checked.
class Certificates {
 public:
  static absl::StatusOr<Certificates> Read(wire::TlsTexts paths);

  std::shared_ptr<grpc::ServerCredentials> NewCredentials() const;
  // Reads the files again. Unfit ones are logged, and the last good ones kept.
  void Refresh();

 private:
  explicit Certificates(wire::TlsFiles files) : files_(std::move(files)) {}

  absl::Status UpdateCopies();

  wire::TlsFiles files_;
  // The descriptors of the copies of the key, the certificate and the
  // authority. They are never closed, because gRPC's watcher may outlive this.
  std::array<int, 3> copies_ = {-1, -1, -1};
  bool stale_ = false;  // Whether the copies lag behind files_.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_CERTIFICATES_H_
