#include "jagfeed/proto/usage_metrics.h"

#include <exception>

#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

prometheus::Counter& NewCounter(prometheus::Registry& registry,
                                const std::string& name, const char* help) {
  return prometheus::BuildCounter()
      .Name(name)
      .Help(help)
      .Register(registry)
      .Add({});
}

}  // namespace

UsageCounters::UsageCounters(const std::string& prefix,
                             prometheus::Registry& registry)
    : batches_(NewCounter(registry, prefix + "batches_total",
                          "Batches given to trainers.")),
      real_tokens_(NewCounter(registry, prefix + "real_tokens_total",
                              "Tokens of rows in those batches.")),
      padding_tokens_(NewCounter(registry, prefix + "padding_tokens_total",
                                 "Tokens of padding in those batches.")),
      wait_seconds_(NewCounter(registry, prefix + "wait_seconds_total",
                               "Time that trainers waited for a batch.")) {}

void UsageCounters::Count(const Usage& usage) {
  batches_.Increment(static_cast<double>(usage.batches));
  real_tokens_.Increment(static_cast<double>(usage.real_tokens));
  padding_tokens_.Increment(static_cast<double>(usage.padding_tokens));
  wait_seconds_.Increment(usage.wait_seconds);
}

absl::StatusOr<std::unique_ptr<prometheus::Exposer>> Expose(
    const std::string& address,
    const std::weak_ptr<prometheus::Collectable>& metrics) {
  try {
    auto exposer = std::make_unique<prometheus::Exposer>(address);
    exposer->RegisterCollectable(metrics);
    return exposer;
  } catch (const std::exception&) {  // Its text gives no reason.
    return FailedPrecondition("cannot serve metrics on ", Quoted(address),
                              "; is it in use?");
  }
}

}  // namespace jagfeed::wire
