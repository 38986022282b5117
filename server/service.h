#ifndef JAGFEED_SERVER_SERVICE_H_
#define JAGFEED_SERVER_SERVICE_H_

#include <memory>

#include "grpcpp/impl/service_type.h"
#include "jagfeed/server/catalog.h"
#include "jagfeed/server/gate.h"
#include "jagfeed/server/hand_over.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/server.h"

namespace jagfeed::server {

// The handlers of jagfeed.v1.JagfeedService. The arguments must outlive them.
std::unique_ptr<grpc::Service> NewService(const ServerOptions& options,
                                          Gate& gate, Catalog& catalog,
                                          HandOver& hand_over,
                                          Metrics& metrics);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_SERVICE_H_
