#ifndef JAGFEED_CLIENT_INTERNAL_MAPPER_H_
#define JAGFEED_CLIENT_INTERNAL_MAPPER_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/alarm.h"
#include "jagfeed/client/client_options.h"
#include "jagfeed/core/collate/run_list.h"
#include "jagfeed/core/cuda/gpu.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::internal {

class Link;

// A region that stays mapped while this lives, whatever becomes of its dataset
// or its server.
using Mapping = std::shared_ptr<const Region>;

// Maps a server's memory, once for all that use it at a time. Thread-safe.
class Mapper {
 public:
  explicit Mapper(const Link& link) : link_(link) {}

  // Maps at least the region, which `header` names. `gpu` is needed for a copy
  // on a GPU.
  absl::StatusOr<Mapping> Map(const v1::RowsHeader& header,
                              const v1::Region& region, cuda::Gpu* gpu,
                              const Interrupt& interrupt);

  // Holds these for a second, or until the next call, so that a loop of single
  // reads maps them only once.
  void Linger(std::vector<Mapping> mappings);

  // The last server whose socket was out of reach.
  std::string unreachable_server() const;

 private:
  // The server, the store, the field and any GPU copy. The rows of a store
  // never change.
  using Key = std::tuple<std::string, std::string, int, std::string>;

  const Link& link_;
  mutable std::mutex mutex_;  // Guards the members below.
  std::map<Key, std::weak_ptr<const Region>> mappings_;
  std::string unreachable_server_;
  std::unique_ptr<grpc::Alarm> lingering_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_MAPPER_H_
