#include "jagfeed/server/health.h"

#include <atomic>
#include <thread>

#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/server_builder.h"
#include "jagfeed/proto/transport.h"
#include "testing.h"

namespace jagfeed::server {
namespace {

// Answers every call, or leaves it waiting as a server with stuck threads
// would.
class Stickable final : public grpc::CallbackGenericService {
 public:
  std::atomic<bool> stuck = false;

 private:
  class Reactor final : public grpc::ServerGenericBidiReactor {
   public:
    explicit Reactor(bool stuck) : stuck_(stuck) {
      if (!stuck) StartWriteAndFinish(&reply_, {}, grpc::Status::OK);
    }
    void OnCancel() override {
      if (stuck_) Finish(grpc::Status::CANCELLED);
    }
    void OnDone() override { delete this; }

   private:
    const bool stuck_;
    const grpc::Slice empty_;
    const grpc::ByteBuffer reply_{&empty_, 1};
  };

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* /*context*/) override {
    return new Reactor(stuck);
  }
};

TEST(HealthMonitorTest, FailsWhileCallsAreNotAnswered) {
  wire::PrepareProcess();
  grpc::EnableDefaultHealthCheckService(true);
  Stickable service;
  const auto server = grpc::ServerBuilder()
                          .RegisterCallbackGenericService(&service)
                          .BuildAndStart();
  const auto catalog = Must(Catalog::Open(NewMemoryVolume(0)));
  const HealthMonitor monitor(*server, *catalog);
  const auto await = [&](bool healthy) {
    while (monitor.status().ok() != healthy)
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
  };

  service.stuck = true;
  await(false);
  EXPECT_THAT(monitor.status(),
              Fails(absl::StatusCode::kUnavailable, "not being answered"));
  service.stuck = false;
  await(true);
}

}  // namespace
}  // namespace jagfeed::server
