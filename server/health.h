#ifndef JAGFEED_SERVER_HEALTH_H_
#define JAGFEED_SERVER_HEALTH_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/status.h"
#include "grpcpp/server.h"
#include "jagfeed/server/catalog.h"

namespace jagfeed::server {

// Decides every second whether the server is healthy, and tells gRPC's standard
// health service. It is if its data directory is in place, and a call that it
// makes to itself is answered. Thread-safe.
class HealthMonitor {
 public:
  // The arguments must outlive this.
  HealthMonitor(grpc::Server& server, const Catalog& catalog);

  // The latest verdict. It is also an error if the checks themselves hang, as
  // they would on a disk that is stuck.
  absl::Status status() const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Ping(const std::stop_token& stop) const;
  void Check(const std::stop_token& stop);

  grpc::Server& server_;
  const Catalog& catalog_;
  const std::shared_ptr<grpc::Channel> channel_;
  mutable std::mutex mutex_;  // Guards the next two.
  absl::Status status_;
  Clock::time_point checked_at_ = Clock::now();
  std::jthread thread_;  // Last, so that it stops first.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_HEALTH_H_
