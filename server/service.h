#ifndef JAGFEED_SERVER_SERVICE_H_
#define JAGFEED_SERVER_SERVICE_H_

#include <chrono>
#include <memory>

#include "grpcpp/impl/service_type.h"
#include "jagfeed/server/catalog.h"
#include "jagfeed/server/hand_over.h"
#include "jagfeed/server/metrics.h"

namespace jagfeed::server {

// The handlers of jagfeed.v1.JagfeedService. The arguments must outlive them.
std::unique_ptr<grpc::Service> NewService(
    Catalog& catalog, HandOver& hand_over, Metrics& metrics,
    std::chrono::milliseconds push_timeout);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_SERVICE_H_
