#ifndef JAGFEED_SERVER_SERVICE_H_
#define JAGFEED_SERVER_SERVICE_H_

#include <memory>

#include "grpcpp/server_builder.h"
#include "jagfeed/server/engine.h"
#include "jagfeed/server/gate.h"
#include "jagfeed/server/hand_over.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/server.h"

namespace jagfeed::server {

// jagfeed.v1.JagfeedService: its methods, who may call each, and the threads
// and the memory that their calls share.
class Service {
 public:
  // The arguments must outlive the result.
  static std::unique_ptr<Service> Create(const ServerOptions& options,
                                         Gate& gate, Engine& engine,
                                         HandOver& hand_over, Metrics& metrics);
  virtual ~Service() = default;

  // This must outlive the server that is then built.
  virtual void AddTo(grpc::ServerBuilder& builder) = 0;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_SERVICE_H_
