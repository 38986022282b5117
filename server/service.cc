#include "jagfeed/server/service.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <utility>

#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/call.h"
#include "jagfeed/server/push.h"
#include "jagfeed/server/replies.h"
#include "jagfeed/server/unary.h"
#include "jagfeed/v1/service.grpc.pb.h"

namespace jagfeed::server {
namespace {

using Kind = Method::Kind;
using Generated = v1::JagfeedService;

// gRPC tunes its receive window to the link, which lets it take megabytes of an
// upload that is only waiting its turn. A server with little memory fixes a
// small window instead, and so takes only about a message of an upload for each
// round trip.
constexpr int64_t kMemoryForTunedWindows = int64_t{4} << 30;
constexpr int kTunedWindow = 8 << 20;
constexpr int kSmallWindow = 256 << 10;

std::string PathOf(const std::string& method) {
  return absl::StrCat("/", Generated::service_full_name(), "/", method);
}

// The dataset that a request is about, if it names one.
std::string DatasetOf(const auto& request) {
  if constexpr (requires { request.name(); }) {
    return request.name();
  } else if constexpr (requires { request.dataset(); }) {
    return request.dataset();
  } else if constexpr (
      requires { request.view(); } || requires { request.epoch(); }) {
    return wire::ViewOf(request).dataset();
  } else {
    return "";
  }
}

// The same for a serialised request whose field 1 is the dataset, without
// parsing the rest, which may be large. It is empty unless that field comes
// first.
std::string LeadingName(grpc::ByteBuffer request) {
  constexpr uint32_t kFirstText = 1 << 3 | 2;
  grpc::ProtoBufferReader bytes(&request);
  google::protobuf::io::CodedInputStream in(&bytes);
  std::string name;
  uint32_t size = 0;
  const bool found = in.ReadTag() == kFirstText && in.ReadVarint32(&size) &&
                     size <= kMaxNameBytes &&
                     in.ReadString(&name, static_cast<int>(size));
  return found ? name : "";
}

class OneMessage final : public Reply {
 public:
  explicit OneMessage(const google::protobuf::MessageLite& message)
      : message_(wire::Serialize(message)) {}

  absl::StatusOr<bool> Next(int64_t /*bytes*/,
                            grpc::ByteBuffer& message) override {
    message = std::exchange(message_, {});
    return message.Valid();
  }

 private:
  grpc::ByteBuffer message_;
};

OpenedReply AsReply(OpenedReply reply) { return reply; }
template <typename Response>
OpenedReply AsReply(const absl::StatusOr<Response>& response) {
  JAGFEED_RETURN_IF_ERROR(response.status());
  return std::make_unique<OneMessage>(*response);
}

// All calls reach the handlers through gRPC's generic service, except that
// StreamRows is registered by name: reflection lists only a service that has
// such a method.
class Handlers final
    : public server::Service,
      public grpc::CallbackGenericService,
      public Generated::WithRawCallbackMethod_StreamRows<Generated::Service> {
 public:
  Handlers(const ServerOptions& options, Gate& gate, Engine& engine,
           HandOver& hand_over, Metrics& metrics)
      : gate_(gate),
        engine_(engine),
        resources_{
            metrics, workers_, options.max_streams,
            memory_ < kMemoryForTunedWindows ? kSmallWindow : kTunedWindow,
            MemoryBudget("uploads that wait their turn", memory_ / 4)} {
    using enum Right;
    AddUnary<v1::CreateDatasetRequest>("CreateDataset", kWrite, namers_);
    AddUnary<v1::PublishDatasetRequest>("PublishDataset", kWrite, namers_);
    AddUnary<v1::SealDatasetRequest>("SealDataset", kWrite, writers_).lane =
        LeadingName;
    AddUnary<v1::MoveDatasetRequest>("MoveDataset", kWrite, writers_).lane =
        LeadingName;
    AddUnary<v1::DropDatasetRequest>("DropDataset", kWrite, namers_);
    AddUnary<v1::ListDatasetsRequest>("ListDatasets", kRead, workers_);
    AddUnary<v1::DescribeDatasetRequest>("DescribeDataset", kRead, planners_);
    AddUnary<v1::DescribeViewRequest>("DescribeView", kRead, planners_);
    AddUnary<v1::PlanEpochRequest>("PlanEpoch", kRead, planners_);
    AddStream<v1::ShuffleRequest>("Shuffle");
    AddStream<v1::SliceRequest>("Slice");
    AddStream<v1::ShapeRequest>("Shape");
    AddStream<v1::GetRequest>("Get");
    AddStream<v1::GetBatchRequest>("GetBatch");
    AddStream<v1::StreamBatchesRequest>("StreamBatches");
    Add<v1::StreamRowsRequest>("StreamRows", Kind::kCreditedStream, kRead,
                               planners_, [&](const auto& request, Call&) {
                                 return OpenReply(engine, request, hand_over);
                               });
    Add<v1::ShareMemoryRequest>("ShareMemory", Kind::kUnary, kRead, workers_,
                                [&](const auto& request, Call&) {
                                  return hand_over.Issue(request.region());
                                });
    Add<v1::ReportUsageRequest>(
        "ReportUsage", Kind::kUnary, kRead, workers_,
        [&](const auto& request, Call&) {
          metrics.Count(wire::FromProto(request.usage()));
          return absl::StatusOr<v1::ReportUsageResponse>(
              v1::ReportUsageResponse());
        });

    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(options.push_timeout_seconds));
    Add<v1::PushRequest>("Push", Kind::kUpload, kWrite, writers_,
                         [&, timeout](const auto& first, Call& call) {
                           return ReceivePush(first, call, engine.catalog,
                                              metrics, timeout);
                         })
        .lane = LeadingName;
    Add<v1::PutPositionsRequest>(
        "PutPositions", Kind::kUpload, kRead, receivers_,
        [&, timeout](const auto& first, Call& call) {
          return ReceivePositions(first, call, engine.resolver, timeout);
        });

    methods_[wire::kPingMethod] = {
        "Ping", Kind::kPing, std::nullopt, &workers_,
        [](const grpc::ByteBuffer&, Call&) {
          return std::make_unique<OneMessage>(v1::ReportUsageResponse());
        }};
  }

  void AddTo(grpc::ServerBuilder& builder) override {
    const google::protobuf::ServiceDescriptor& service =
        *v1::PushRequest::descriptor()->file()->service(0);
    for (int index = 0; index < service.method_count(); ++index) {
      if (service.method(index)->name() != "StreamRows")
        MarkMethodGeneric(index);
    }
    builder.RegisterService(this).RegisterCallbackGenericService(this);

    if (resources_.window_bytes == kSmallWindow) {
      builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
      builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                                 kSmallWindow);
      builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kSmallWindow);
    }
    // This bounds what is still arriving, and gRPC's own health and reflection
    // calls.
    builder.SetResourceQuota(
        grpc::ResourceQuota().Resize(memory_ / 4).SetMaxThreads(4));
  }

  Reactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto method = methods_.find(context->method());
    if (method == methods_.end())
      return CallbackGenericService::CreateReactor(context);
    return Start(*context, method->second);
  }

  Reactor* StreamRows(grpc::CallbackServerContext* context) override {
    return Start(*context, methods_.at(PathOf("StreamRows")));
  }

 private:
  // Every call comes through this.
  Reactor* Start(grpc::CallbackServerContext& context, const Method& method) {
    absl::Status admitted =
        method.needs ? gate_.Admit(context, *method.needs) : absl::OkStatus();
    if (method.needs == Right::kWrite && engine_.catalog.read_only())
      admitted.Update(absl::PermissionDeniedError("this server is read-only"));
    return StartCall(context, method, resources_, admitted);
  }

  // handle(request, call) gives a response or an OpenedReply.
  template <typename Request>
  Method& Add(const std::string& name, Kind kind, Right needs, WorkerPool& pool,
              auto handle) {
    const auto open = [handle](const grpc::ByteBuffer& bytes,
                               Call& call) -> OpenedReply {
      Request request;
      JAGFEED_RETURN_IF_ERROR(wire::Parse(bytes, request));
      call.set_dataset(DatasetOf(request));
      return AsReply(handle(request, call));
    };
    return methods_[PathOf(name)] = {name, kind, needs, &pool, open};
  }
  template <typename Request>
  Method& AddUnary(const std::string& name, Right needs, WorkerPool& pool) {
    return Add<Request>(name, Kind::kUnary, needs, pool,
                        [this](const Request& request, Call&) {
                          return Answer(engine_, request);
                        });
  }
  template <typename Request>
  void AddStream(const std::string& name) {
    Add<Request>(name, Kind::kStream, Right::kRead, planners_,
                 [this](const Request& request, Call&) {
                   return OpenReply(engine_, request);
                 });
  }

  Gate& gate_;
  Engine& engine_;
  const int64_t memory_ = UsableMemory();
  std::map<std::string, Method> methods_;  // By path.
  CallResources resources_;

  // The pools come last, so that their tasks end first. They are apart so that
  // slow work of one kind holds up no other.

  // These make messages, and answer what takes no time. There are more than the
  // cores of a small machine, because a gather may wait for the disk.
  WorkerPool workers_{std::clamp(std::thread::hardware_concurrency(), 4U, 32U)};
  // These open reads. Most may be making views and plans, which can take
  // minutes, and the rest serve what is cached.
  WorkerPool planners_{Cache::kMostMaking + 4};
  // These wait for a dataset's tail, for uploads and for the disk. One dataset
  // takes at most half.
  WorkerPool writers_{32};
  WorkerPool namers_{2};     // These create, publish and drop.
  WorkerPool receivers_{4};  // These receive lists of positions.
};

}  // namespace

std::unique_ptr<Service> Service::Create(const ServerOptions& options,
                                         Gate& gate, Engine& engine,
                                         HandOver& hand_over,
                                         Metrics& metrics) {
  return std::make_unique<Handlers>(options, gate, engine, hand_over, metrics);
}

}  // namespace jagfeed::server
