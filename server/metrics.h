#ifndef JAGFEED_SERVER_METRICS_H_
#define JAGFEED_SERVER_METRICS_H_

#include <chrono>
#include <string>
#include <vector>

#include "jagfeed/core/base/timing.h"
#include "jagfeed/proto/usage_metrics.h"
#include "jagfeed/server/catalog.h"
#include "prometheus/collectable.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace jagfeed::server {

// All that /metrics shows, as listed in docs/operations.md. Thread-safe.
class Metrics final : public prometheus::Collectable {
  // First, because the public members live in it.
  prometheus::Registry registry_;

 public:
  // `catalog` must outlive this. Unless `names_datasets`, the datasets' figures
  // are summed, and carry no name.
  Metrics(const Catalog& catalog, bool names_datasets);

  std::vector<prometheus::MetricFamily> Collect() const override;

  void CountCall(const std::string& method, absl::StatusCode code,
                 std::chrono::duration<double> elapsed);
  void Count(const Usage& usage) { usage_.Count(usage); }

  Timing collate_timing;
  prometheus::Counter& pushed_rows;
  prometheus::Counter& pushed_bytes;
  prometheus::Counter& sent_rows;
  prometheus::Counter& sent_bytes;
  prometheus::Gauge& open_streams;

 private:
  const Catalog& catalog_;
  const bool names_datasets_;
  wire::UsageCounters usage_{"jagfeed_", registry_};
  prometheus::Family<prometheus::Counter>& calls_;
  prometheus::Family<prometheus::Histogram>& call_seconds_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_METRICS_H_
