#include "jagfeed/server/metrics.h"

#include <chrono>
#include <string>
#include <utility>

#include "jagfeed/server/planner.h"

namespace jagfeed::server {
namespace {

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

Metrics::Metrics(const Catalog& catalog, bool names_datasets)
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
      names_datasets_(names_datasets),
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
      prometheus::Labels labels;
      if (names_datasets_) labels["dataset"] = name;
      rows.Add(labels).Increment(static_cast<double>(snapshot->rows));
      labels["device"] = "cpu";
      bytes.Add(labels).Increment(static_cast<double>(snapshot->StoredBytes()));
      if (const auto mirror = snapshot->mirror.value_or(nullptr)) {
        labels["device"] = snapshot->device.ToString();
        bytes.Add(labels).Increment(static_cast<double>(mirror->bytes()));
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

void Metrics::CountCall(const std::string& method, absl::StatusCode code,
                        std::chrono::duration<double> elapsed) {
  calls_.Add({{"method", method}, {"code", absl::StatusCodeToString(code)}})
      .Increment();
  call_seconds_
      .Add({{"method", method}},
           prometheus::Histogram::BucketBoundaries{1e-4, 1e-3, 1e-2, 0.1, 1, 10,
                                                   100, 1000})
      .Observe(elapsed.count());
}

}  // namespace jagfeed::server
