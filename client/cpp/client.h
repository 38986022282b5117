// The C++ SDK. This header brings in all of it.
//
//   JAGFEED_ASSIGN_OR_RETURN(auto client, jagfeed::Client::Connect(address));
//   JAGFEED_ASSIGN_OR_RETURN(auto dataset, client.Open("chat"));
//   JAGFEED_ASSIGN_OR_RETURN(auto loader, dataset.Batches({.batch_size = 32}));
//
// Client, Dataset and View are cheap, thread-safe handles. Every call retries a
// lost connection until the timeout, and then returns UNAVAILABLE.

#ifndef JAGFEED_CLIENT_CLIENT_H_
#define JAGFEED_CLIENT_CLIENT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/client/client_options.h"
#include "jagfeed/client/combine.h"
#include "jagfeed/client/dataset.h"
#include "jagfeed/client/writer.h"
#include "jagfeed/core/tensor/schema.h"

namespace jagfeed {

namespace internal {
class Connection;
}  // namespace internal

struct CreateOptions {
  Device device = {};  // As the server numbers its GPUs.
  // Space to set aside now, so that a lack of it shows at once. Not limits.
  int64_t reserve_rows = 0;
  int64_t reserve_bytes = 0;
  // A draft takes rows, but has its name only once Dataset::Publish is called.
  // It is dropped by a restart, by a later draft of that name, and when idle.
  bool draft = false;
  bool replace = false;  // Whether the draft may take another dataset's name.
  // Its place in a set that is spread over several servers, which Concat
  // checks.
  std::optional<ShardPart> part = {};
};

// Serves a client's metrics, for as long as any copy of it lives.
struct Exporter {
  int port;
  std::shared_ptr<void> listener;
};

class Client {
 public:
  // JAGFEED_ADDRESS if that is set, and else the socket of a server that this
  // user started with no --listen. No other user can listen there.
  static absl::StatusOr<std::string> DefaultAddress();

  // `address` is "HOST:PORT" or "unix:PATH". Waits for the server, up to the
  // timeout, so trainers may start before it does.
  //
  // Several addresses with commas between, or a name that resolves to several
  // read-only servers, are replicas: ranks spread over them, and a call that
  // fails moves to another that has the same rows.
  static absl::StatusOr<Client> Connect(const std::string& address,
                                        ClientOptions options = {});

  absl::StatusOr<Dataset> Create(const std::string& name, const Schema& schema,
                                 const CreateOptions& options = {}) const;
  absl::StatusOr<Dataset> Open(const std::string& name) const;
  // From View::Save, in any process. A dataset itself comes back as it is now.
  // A view that spans servers needs `others`, which reach its other shards.
  absl::StatusOr<View> Restore(const std::string& saved,
                               const std::vector<Client>& others = {}) const;
  // The names, sorted.
  absl::StatusOr<std::vector<std::string>> Datasets() const;
  absl::Status Drop(const std::string& name) const;

  // Serves what this client's loaders have taken, and how long they waited, at
  // http://HOST:PORT/metrics. Port 0 takes any.
  absl::StatusOr<Exporter> ServeMetrics(
      const std::string& address = "127.0.0.1:0") const;

 private:
  explicit Client(std::shared_ptr<const internal::Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<const internal::Connection> connection_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_CLIENT_H_
