#ifndef JAGFEED_SERVER_METRICS_H_
#define JAGFEED_SERVER_METRICS_H_

#include <memory>
#include <vector>

#include "grpcpp/support/server_interceptor.h"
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
  // `catalog` must outlive this.
  explicit Metrics(const Catalog& catalog);

  std::vector<prometheus::MetricFamily> Collect() const override;

  // Counts and times every call. This must outlive the gRPC server.
  std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>
  NewInterceptorFactory();

  void Count(const Usage& usage) { usage_.Count(usage); }

  Timing collate_timing;
  prometheus::Counter& pushed_rows;
  prometheus::Counter& pushed_bytes;
  prometheus::Counter& sent_rows;
  prometheus::Counter& sent_bytes;
  prometheus::Gauge& open_streams;

 private:
  class CallRecorder;
  class CallRecorderFactory;

  const Catalog& catalog_;
  wire::UsageCounters usage_{"jagfeed_", registry_};
  prometheus::Family<prometheus::Counter>& calls_;
  prometheus::Family<prometheus::Histogram>& call_seconds_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_METRICS_H_
