// What the metrics of the server and of a trainer have in common.

#ifndef JAGFEED_PROTO_USAGE_METRICS_H_
#define JAGFEED_PROTO_USAGE_METRICS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "jagfeed/core/collate/usage.h"
#include "prometheus/collectable.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/registry.h"

namespace jagfeed::wire {

// Counters of a Usage, whose names start with `prefix`. Thread-safe.
class UsageCounters {
 public:
  UsageCounters(const std::string& prefix, prometheus::Registry& registry);

  // Negative amounts are ignored.
  void Count(const Usage& usage);

 private:
  prometheus::Counter& batches_;
  prometheus::Counter& real_tokens_;
  prometheus::Counter& padding_tokens_;
  prometheus::Counter& wait_seconds_;
};

// Serves /metrics on HOST:PORT, for as long as both it and `metrics` live.
absl::StatusOr<std::unique_ptr<prometheus::Exposer>> Expose(
    const std::string& address,
    const std::weak_ptr<prometheus::Collectable>& metrics);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_USAGE_METRICS_H_
