#ifndef JAGFEED_SERVER_HAND_OVER_H_
#define JAGFEED_SERVER_HAND_OVER_H_

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/descriptor.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/store/volume.h"
#include "jagfeed/proto/unix_socket.h"
#include "jagfeed/server/acceptor.h"
#include "jagfeed/server/catalog.h"
#include "jagfeed/server/secret.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

// Hands datasets' memory to clients on this host. Thread-safe.
//
// Anyone may connect to the socket, but it gives nothing without a ticket,
// which is random, good once, and comes only from an RPC. Host memory goes as a
// descriptor that cannot write. A descriptor of GPU memory can always be mapped
// for writing, so only the server's own user gets one.
class HandOver {
 public:
  // Listens at `path` or, if that is empty, on a new abstract name. `catalog`
  // must outlive this.
  static absl::StatusOr<std::unique_ptr<HandOver>> Start(
      const Catalog& catalog, const std::string& path);

  const std::string& socket() const { return socket_; }
  const std::string& server_id() const { return server_id_; }

  // The id of the dataset's copy on that GPU, or nothing.
  std::string FindCopy(const std::string& store_id,
                       const std::string& gpu_uuid) const;

  absl::StatusOr<v1::ShareMemoryResponse> Issue(const v1::Region& region);
  // Call this now and then, so that unused tickets do not keep memory alive.
  void DropStaleTickets();

 private:
  using Clock = std::chrono::steady_clock;
  struct Ticket {
    Secret secret;
    Clock::time_point expiry;
    wire::Packet answer;
    bool own_user_only;
  };

  explicit HandOver(const Catalog& catalog) : catalog_(catalog) {}

  void Answer(const Descriptor& peer);

  const Catalog& catalog_;
  const std::string server_id_ = RandomId();
  std::string socket_;
  FileLock lock_;  // Of a path.

  std::mutex mutex_;            // Guards tickets_.
  std::deque<Ticket> tickets_;  // The oldest first.

  std::optional<Acceptor> acceptor_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_HAND_OVER_H_
