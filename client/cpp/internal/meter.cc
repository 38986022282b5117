#include "jagfeed/client/internal/meter.h"

#include <functional>
#include <utility>

#include "jagfeed/client/internal/connection.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed::internal {

void Meter::Count(const Usage& usage) {
  const std::lock_guard lock(mutex_);
  unreported_ += usage;
  if (!thread_.joinable())
    thread_ = std::jthread(std::bind_front(&Meter::Report, this));
}

void Meter::Report(const std::stop_token& stop) {
  const Interrupt interrupt = [&] {
    return stop.stop_requested() ? absl::CancelledError() : absl::OkStatus();
  };
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    never_.wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
    const Usage usage = std::exchange(unreported_, {});
    lock.unlock();
    if (usage.batches == 0 && usage.wait_seconds == 0) continue;
    counters_.Count(usage);
    v1::ReportUsageRequest request;
    *request.mutable_usage() = wire::ToProto(usage);
    v1::ReportUsageResponse response;
    // It is not tried again, since it might then count twice.
    connection_.Links()
        .front()
        ->Ask("ReportUsage", request, response, interrupt)
        .IgnoreError();
  }
}

}  // namespace jagfeed::internal
