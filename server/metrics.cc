#include "jagfeed/server/metrics.h"

#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/strip.h"
#include "google/protobuf/descriptor.h"
#include "jagfeed/server/planner.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {
namespace {

namespace hooks = grpc::experimental;
using prometheus::BuildCounter;
using prometheus::BuildGauge;

auto& NewFamily(auto builder, prometheus::Registry& registry, const char* name,
                const char* help) {
  return builder.Name(name).Help(help).Register(registry);
}

prometheus::MetricFamily Summary(const char* name, const char* help,
                                 const Timing& timing) {
  prometheus::ClientMetric metric;
  metric.summary.sample_count = timing.count();
  metric.summary.sample_sum = timing.seconds();
  return {name, help, prometheus::MetricType::Summary, {metric}};
}

}  // namespace

// Lives as long as its call.
class Metrics::CallRecorder final : public hooks::Interceptor {
 public:
  CallRecorder(Metrics& metrics, std::string method)
      : metrics_(metrics), method_(std::move(method)) {}

  ~CallRecorder() override { Record(absl::StatusCode::kCancelled); }

  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            hooks::InterceptionHookPoints::PRE_SEND_STATUS)) {
      Record(
          static_cast<absl::StatusCode>(batch->GetSendStatus().error_code()));
    }
    batch->Proceed();
  }

 private:
  void Record(absl::StatusCode code) {
    if (std::exchange(recorded_, true)) return;
    const std::chrono::duration<double> elapsed =
        std::chrono::steady_clock::now() - start_;
    metrics_.calls_
        .Add({{"method", method_}, {"code", absl::StatusCodeToString(code)}})
        .Increment();
    metrics_.call_seconds_
        .Add({{"method", method_}},
             prometheus::Histogram::BucketBoundaries{1e-4, 1e-3, 1e-2, 0.1, 1,
                                                     10, 100, 1000})
        .Observe(elapsed.count());
  }

  Metrics& metrics_;
  const std::string method_;
  const std::chrono::steady_clock::time_point start_ =
      std::chrono::steady_clock::now();
  bool recorded_ = false;
};

class Metrics::CallRecorderFactory final
    : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit CallRecorderFactory(Metrics& metrics) : metrics_(metrics) {}

  hooks::Interceptor* CreateServerInterceptor(
      hooks::ServerRpcInfo* info) override {
    // Only the service's own methods, so that no client can add labels.
    absl::string_view method = absl::NullSafeStringView(info->method());
    if (!absl::ConsumePrefix(&method, "/jagfeed.v1.JagfeedService/") ||
        service_.FindMethodByName(std::string(method)) == nullptr) {
      return nullptr;
    }
    return new CallRecorder(metrics_, std::string(method));
  }

 private:
  Metrics& metrics_;
  const google::protobuf::ServiceDescriptor& service_ =
      *v1::PushRequest::descriptor()->file()->service(0);
};

Metrics::Metrics(const Catalog& catalog)
    : pushed_rows(NewFamily(BuildCounter(), registry_,
                            "jagfeed_pushed_rows_total", "Rows committed.")
                      .Add({})),
      pushed_bytes(NewFamily(BuildCounter(), registry_,
                             "jagfeed_pushed_bytes_total",
                             "Bytes of values received in committed pushes.")
                       .Add({})),
      sent_rows(NewFamily(BuildCounter(), registry_, "jagfeed_sent_rows_total",
                          "Rows sent to readers.")
                    .Add({})),
      sent_bytes(NewFamily(BuildCounter(), registry_,
                           "jagfeed_sent_bytes_total",
                           "Bytes of messages sent to readers.")
                     .Add({})),
      open_streams(NewFamily(BuildGauge(), registry_, "jagfeed_open_streams",
                             "Reading calls in progress.")
                       .Add({})),
      catalog_(catalog),
      calls_(NewFamily(BuildCounter(), registry_, "jagfeed_rpcs_total",
                       "Finished calls.")),
      call_seconds_(NewFamily(prometheus::BuildHistogram(), registry_,
                              "jagfeed_rpc_duration_seconds",
                              "Time from a call's start to its status.")) {}

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  // Made afresh for each scrape, so that a label goes when its dataset does.
  prometheus::Registry datasets;
  auto& rows = NewFamily(BuildGauge(), datasets, "jagfeed_dataset_rows",
                         "Rows in a dataset.");
  auto& bytes = NewFamily(BuildGauge(), datasets, "jagfeed_dataset_bytes",
                          "Bytes that a dataset's rows take up.");
  for (const std::string& name : catalog_.Names()) {
    if (const auto store = catalog_.Find(name, ""); store.ok()) {
      const auto snapshot = (*store)->snapshot();
      rows.Add({{"dataset", name}}).Set(static_cast<double>(snapshot->rows));
      bytes.Add({{"dataset", name}, {"device", "cpu"}})
          .Set(static_cast<double>(snapshot->StoredBytes()));
      if (const auto mirror = snapshot->mirror.value_or(nullptr)) {
        bytes.Add({{"dataset", name}, {"device", snapshot->device.ToString()}})
            .Set(static_cast<double>(mirror->bytes()));
      }
    }
  }
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  for (auto& family : datasets.Collect()) families.push_back(std::move(family));
  families.push_back(Summary("jagfeed_plan_duration_seconds",
                             "Time to plan an epoch.", Planner::timing));
  families.push_back(Summary("jagfeed_sync_duration_seconds",
                             "Time to make commits durable.",
                             Store::sync_timing));
  families.push_back(Summary("jagfeed_collate_duration_seconds",
                             "Time to make a message for a reader.",
                             collate_timing));
  return families;
}

std::unique_ptr<hooks::ServerInterceptorFactoryInterface>
Metrics::NewInterceptorFactory() {
  return std::make_unique<CallRecorderFactory>(*this);
}

}  // namespace jagfeed::server
