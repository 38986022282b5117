#ifndef JAGFEED_CLIENT_TRANSPORT_H_
#define JAGFEED_CLIENT_TRANSPORT_H_

#include <cstdint>

#include "absl/status/status.h"

namespace jagfeed {

// How values get from a server to a batch. The SDK takes the last that works,
// and all give the same batches.
enum class Transport : uint8_t {
  kGrpc,
  kSharedMemory,     // On the server's host, from a mapping of its files.
  kSharedGpuMemory,  // On a dataset's own GPU, from a mapping of its copy
                     // there.
};

struct Route {
  Transport transport = Transport::kGrpc;
  // Why a better one failed, if one was tried.
  absl::Status obstacle = {};
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_TRANSPORT_H_
