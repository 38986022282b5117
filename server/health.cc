#include "jagfeed/server/health.h"

#include <functional>
#include <utility>

#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/health_check_service_interface.h"
#include "jagfeed/core/base/periodic.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/v1/service.grpc.pb.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {
namespace {

constexpr std::chrono::seconds kPatience{8};

absl::Status Unanswered() {
  return absl::UnavailableError("calls are not being answered");
}

}  // namespace

HealthMonitor::HealthMonitor(grpc::Server& server, const Catalog& catalog)
    : server_(server),
      catalog_(catalog),
      channel_(server.InProcessChannel({})) {
  server_.GetHealthCheckService()->SetServingStatus(
      v1::JagfeedService::service_full_name(), true);
  thread_ = EverySecond(std::bind_front(&HealthMonitor::Check, this));
}

absl::Status HealthMonitor::status() const {
  const std::lock_guard lock(mutex_);
  return Clock::now() - checked_at_ > kPatience + std::chrono::seconds(2)
             ? Unanswered()
             : status_;
}

absl::Status HealthMonitor::Ping(const std::stop_token& stop) const {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  grpc::CompletionQueue queue;
  const grpc::Slice empty;
  const auto call = grpc::GenericStub(channel_).PrepareUnaryCall(
      &context, wire::kPingMethod, {&empty, 1}, &queue);
  grpc::ByteBuffer reply;
  grpc::Status status;
  call->StartCall();
  call->Finish(&reply, &status, &status);
  queue.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue.Next(&tag, &ok);) {
  }
  return status.ok() ? absl::OkStatus() : Unanswered();
}

void HealthMonitor::Check(const std::stop_token& stop) {
  absl::Status status = catalog_.CheckVolume();
  if (status.ok()) status = Ping(stop);
  std::unique_lock lock(mutex_);
  checked_at_ = Clock::now();
  if (stop.stop_requested() || std::exchange(status_, status) == status) return;
  lock.unlock();
  if (status.ok()) {
    spdlog::info("healthy again");
  } else {
    spdlog::error("not healthy: {}", std::string(status.message()));
  }
  server_.GetHealthCheckService()->SetServingStatus(status.ok());
}

}  // namespace jagfeed::server
