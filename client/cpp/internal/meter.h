#ifndef JAGFEED_CLIENT_INTERNAL_METER_H_
#define JAGFEED_CLIENT_INTERNAL_METER_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "jagfeed/core/collate/usage.h"
#include "jagfeed/proto/usage_metrics.h"

namespace jagfeed::internal {

class Connection;

// Adds up what a client's loaders take. A thread passes that on every second,
// to the server's metrics and the client's own. Thread-safe.
class Meter {
 public:
  explicit Meter(const Connection& connection) : connection_(connection) {}

  void Count(const Usage& usage);

  const std::shared_ptr<prometheus::Registry>& registry() const {
    return registry_;
  }

 private:
  void Report(const std::stop_token& stop);

  const Connection& connection_;
  const std::shared_ptr<prometheus::Registry> registry_ =
      std::make_shared<prometheus::Registry>();
  wire::UsageCounters counters_{"jagfeed_trainer_", *registry_};

  std::mutex mutex_;  // Guards the members below.
  std::condition_variable_any never_;
  Usage unreported_;
  std::jthread thread_;  // Last, so that it stops first.
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_METER_H_
