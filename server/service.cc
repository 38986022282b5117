#include "jagfeed/server/service.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/push.h"
#include "jagfeed/server/replies.h"
#include "jagfeed/server/reply_stream.h"
#include "jagfeed/v1/service.grpc.pb.h"

namespace jagfeed::server {
namespace {

using Context = grpc::ServerContext;
using StreamContext = grpc::CallbackServerContext;
using Stream = grpc::ServerWriteReactor<grpc::ByteBuffer>;

// Calls that read rows use the callback API, so that a slow client holds no
// thread. The others may wait for the disk, and run on gRPC's own threads.
using Generated = v1::JagfeedService;
using Base = Generated::WithRawCallbackMethod_Get<
    Generated::WithRawCallbackMethod_GetBatch<
        Generated::WithRawCallbackMethod_StreamBatches<
            Generated::WithRawCallbackMethod_StreamRows<
                Generated::WithRawCallbackMethod_Shuffle<
                    Generated::WithRawCallbackMethod_Slice<
                        Generated::WithRawCallbackMethod_Shape<
                            Generated::Service>>>>>>>;

v1::Dataset Describe(const std::string& name, const Store& store) {
  const std::shared_ptr<const Snapshot> snapshot = store.snapshot();
  v1::Dataset dataset;
  dataset.set_name(name);
  dataset.set_instance(snapshot->manifest->instance);
  *dataset.mutable_fields() = wire::ToProto(snapshot->manifest->schema);
  dataset.set_rows(snapshot->rows);
  dataset.set_sealed(snapshot->sealed);
  dataset.set_stored_bytes(snapshot->StoredBytes());
  dataset.set_device(snapshot->device.ToString());
  dataset.set_fingerprint(snapshot->Fingerprint());
  return dataset;
}

template <typename Reactor>
class RefusedStream final : public Reactor {
 public:
  explicit RefusedStream(const absl::Status& status) {
    this->Finish(wire::ToGrpc(status));
  }
  void OnDone() override { delete this; }
};

class Service final : public Base {
 public:
  Service(const ServerOptions& options, Gate& gate, Catalog& catalog,
          HandOver& hand_over, Metrics& metrics)
      : gate_(gate),
        catalog_(catalog),
        hand_over_(hand_over),
        metrics_(metrics),
        push_timeout_(std::chrono::ceil<std::chrono::milliseconds>(
            std::chrono::duration<double>(options.push_timeout_seconds))),
        max_streams_(options.max_streams) {
    catalog_.OnGone(
        [this](const std::string& instance) { cache_.Forget(instance); });
  }
  ~Service() override { catalog_.OnGone(nullptr); }

  grpc::Status CreateDataset(Context* context,
                             const v1::CreateDatasetRequest* request,
                             v1::CreateDatasetResponse* response) override {
    return Handle(*context, Right::kWrite, request->name(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(
          const Device device,
          Device::Parse(request->device().empty() ? "cpu" : request->device()));
      JAGFEED_ASSIGN_OR_RETURN(Schema schema,
                               wire::FromProto(request->fields()));
      JAGFEED_ASSIGN_OR_RETURN(
          const auto store,
          catalog_.Create(request->name(),
                          {{request->instance(), std::move(schema)},
                           {request->reserve_rows(), request->reserve_bytes()},
                           device,
                           request->has_draft(),
                           request->draft().replace()}));
      *response->mutable_dataset() = Describe(request->name(), *store);
      return absl::OkStatus();
    });
  }

  grpc::Status PublishDataset(
      Context* context, const v1::PublishDatasetRequest* request,
      v1::PublishDatasetResponse* /*response*/) override {
    return Handle(*context, Right::kWrite, request->name(), [&] {
      return catalog_.Publish(request->name(), request->instance());
    });
  }

  grpc::Status ListDatasets(Context* context,
                            const v1::ListDatasetsRequest* /*request*/,
                            v1::ListDatasetsResponse* response) override {
    return Handle(*context, Right::kRead, /*dataset=*/"", [&] {
      for (const std::string& name : catalog_.Names())
        response->add_names(name);
      response->set_read_only(catalog_.read_only());
      return absl::OkStatus();
    });
  }

  grpc::Status DescribeDataset(Context* context,
                               const v1::DescribeDatasetRequest* request,
                               v1::DescribeDatasetResponse* response) override {
    return Handle(*context, Right::kRead, request->name(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(
          const auto store,
          catalog_.FindOrDraft(request->name(), request->instance()));
      *response->mutable_dataset() = Describe(request->name(), *store);
      return absl::OkStatus();
    });
  }

  grpc::Status SealDataset(Context* context,
                           const v1::SealDatasetRequest* request,
                           v1::SealDatasetResponse* response) override {
    return Handle(*context, Right::kWrite, request->name(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(
          const auto store,
          catalog_.FindOrDraft(request->name(), request->instance()));
      JAGFEED_RETURN_IF_ERROR(store->Seal());
      *response->mutable_dataset() = Describe(request->name(), *store);
      return absl::OkStatus();
    });
  }

  grpc::Status MoveDataset(Context* context,
                           const v1::MoveDatasetRequest* request,
                           v1::MoveDatasetResponse* response) override {
    return Handle(*context, Right::kWrite, request->name(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(const Device device,
                               Device::Parse(request->device()));
      JAGFEED_ASSIGN_OR_RETURN(
          const auto store,
          catalog_.FindOrDraft(request->name(), request->instance()));
      JAGFEED_RETURN_IF_ERROR(store->MoveTo(device));
      *response->mutable_dataset() = Describe(request->name(), *store);
      return absl::OkStatus();
    });
  }

  grpc::Status DropDataset(Context* context,
                           const v1::DropDatasetRequest* request,
                           v1::DropDatasetResponse* /*response*/) override {
    return Handle(*context, Right::kWrite, request->name(), [&] {
      return catalog_.Drop(request->name(), request->instance());
    });
  }

  grpc::Status Push(Context* context,
                    grpc::ServerReader<v1::PushRequest>* reader,
                    v1::PushResponse* response) override {
    return Handle(*context, Right::kWrite, /*dataset=*/"", [&] {
      JAGFEED_ASSIGN_OR_RETURN(
          *response,
          ReceivePush(*context, *reader, catalog_, metrics_, push_timeout_));
      return absl::OkStatus();
    });
  }

  grpc::Status DescribeView(Context* context,
                            const v1::DescribeViewRequest* request,
                            v1::DescribeViewResponse* response) override {
    return Handle(*context, Right::kRead, request->view().dataset(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                               resolver_.Resolve(request->view()));
      response->set_rows(resolved.view->rows());
      *response->mutable_fields() = wire::ToProto(resolved.view->schema());
      wire::Append(resolved.instances, *response->mutable_instances());
      wire::Append(resolved.data.snapshot_rows,
                   *response->mutable_snapshot_rows());
      if (request->with_outline()) {
        JAGFEED_ASSIGN_OR_RETURN(*response->mutable_outline(),
                                 resolver_.OutlineOf(resolved));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status PutPositions(Context* context,
                            grpc::ServerReader<v1::PutPositionsRequest>* reader,
                            v1::PutPositionsResponse* response) override {
    return Handle(*context, Right::kRead, /*dataset=*/"", [&] {
      JAGFEED_ASSIGN_OR_RETURN(
          *response->mutable_digest(),
          ReceivePositions(*context, *reader, resolver_, push_timeout_));
      return absl::OkStatus();
    });
  }

  grpc::Status PlanEpoch(Context* context, const v1::PlanEpochRequest* request,
                         v1::PlanEpochResponse* response) override {
    return Handle(
        *context, Right::kRead, request->epoch().view().dataset(), [&] {
          JAGFEED_ASSIGN_OR_RETURN(PlannedEpoch planned,
                                   planner_.Plan(request->epoch()));
          const EpochPlan& plan = *planned.whole;
          if (request->skip_steps() > 0 && !request->epoch().has_cursor()) {
            planned.start.position = plan.PositionAfter(
                std::min(request->skip_steps(), plan.steps()));
          }
          response->set_steps(plan.steps());
          response->set_steps_left(
              planned.rest->StepsFrom(planned.start.position));
          *response->mutable_cursor() = wire::ToProto(planned.start);
          if (request->with_stats()) {
            JAGFEED_RETURN_IF_ERROR(planned.view->CheckScannable());
            *response->mutable_stats() = wire::ToProto(PlanStats::Of(plan));
          }
          return absl::OkStatus();
        });
  }

  grpc::Status ShareMemory(Context* context,
                           const v1::ShareMemoryRequest* request,
                           v1::ShareMemoryResponse* response) override {
    return Handle(*context, Right::kRead, /*dataset=*/"", [&] {
      JAGFEED_ASSIGN_OR_RETURN(*response, hand_over_.Issue(request->region()));
      return absl::OkStatus();
    });
  }

  grpc::Status ReportUsage(Context* context,
                           const v1::ReportUsageRequest* request,
                           v1::ReportUsageResponse* /*response*/) override {
    return Handle(*context, Right::kRead, /*dataset=*/"", [&] {
      metrics_.Count(wire::FromProto(request->usage()));
      return absl::OkStatus();
    });
  }

  Stream* Shuffle(StreamContext* context,
                  const grpc::ByteBuffer* bytes) override {
    return Serve<v1::ShuffleRequest>(*context, *bytes);
  }
  Stream* Slice(StreamContext* context,
                const grpc::ByteBuffer* bytes) override {
    return Serve<v1::SliceRequest>(*context, *bytes);
  }
  Stream* Shape(StreamContext* context,
                const grpc::ByteBuffer* bytes) override {
    return Serve<v1::ShapeRequest>(*context, *bytes);
  }
  Stream* Get(StreamContext* context, const grpc::ByteBuffer* bytes) override {
    return Serve<v1::GetRequest>(*context, *bytes);
  }
  Stream* GetBatch(StreamContext* context,
                   const grpc::ByteBuffer* bytes) override {
    return Serve<v1::GetBatchRequest>(*context, *bytes);
  }
  Stream* StreamBatches(StreamContext* context,
                        const grpc::ByteBuffer* bytes) override {
    return Serve<v1::StreamBatchesRequest>(*context, *bytes);
  }
  grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* StreamRows(
      StreamContext* context) override {
    if (const absl::Status status = AdmitStream(*context); !status.ok()) {
      return new RefusedStream<
          grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>>(status);
    }
    return NewCreditedStream(
        OpenerOf<v1::StreamRowsRequest>(std::cref(hand_over_)), streams_);
  }

 private:
  // Every call comes through this, or through AdmitStream.
  grpc::Status Handle(const Context& context, Right needed,
                      const std::string& dataset, auto body) {
    if (const absl::Status status = gate_.Admit(context, needed); !status.ok())
      return wire::ToGrpc(status);
    if (needed == Right::kWrite && catalog_.read_only())
      return {grpc::StatusCode::PERMISSION_DENIED, "this server is read-only"};
    return wire::ToGrpc(dataset.empty() ? body() : InDataset(body(), dataset));
  }

  absl::Status AdmitStream(const StreamContext& context) {
    JAGFEED_RETURN_IF_ERROR(gate_.Admit(context, Right::kRead));
    if (metrics_.open_streams.Value() < static_cast<double>(max_streams_))
      return absl::OkStatus();
    return ResourceExhausted("the server has its limit of ", max_streams_,
                             " streams; see --max-streams");
  }

  template <typename Request>
  Stream* Serve(const StreamContext& context, const grpc::ByteBuffer& bytes) {
    if (const absl::Status status = AdmitStream(context); !status.ok())
      return new RefusedStream<Stream>(status);
    return NewReplyStream(bytes, OpenerOf<Request>(), streams_);
  }

  template <typename Request>
  Opener OpenerOf(auto... extras) const {
    return [this, extras...](const grpc::ByteBuffer& bytes,
                             std::string& dataset) -> OpenedReply {
      Request request;
      JAGFEED_RETURN_IF_ERROR(wire::Parse(bytes, request));
      dataset = wire::ViewOf(request).dataset();
      return OpenReply(planner_, request, extras...);
    };
  }

  Gate& gate_;
  Catalog& catalog_;
  HandOver& hand_over_;
  Metrics& metrics_;
  const std::chrono::milliseconds push_timeout_;
  const int64_t max_streams_;
  // Half of what buffers may take up.
  Cache cache_{UsableMemory() / 10};
  const Resolver resolver_{catalog_, cache_};
  const Planner planner_{resolver_, cache_};
  StreamWorkers streams_{metrics_};
};

}  // namespace

std::unique_ptr<grpc::Service> NewService(const ServerOptions& options,
                                          Gate& gate, Catalog& catalog,
                                          HandOver& hand_over,
                                          Metrics& metrics) {
  return std::make_unique<Service>(options, gate, catalog, hand_over, metrics);
}

}  // namespace jagfeed::server
