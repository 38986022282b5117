#include "jagfeed/server/service.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/collate.h"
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
using OpenedReply = absl::StatusOr<std::unique_ptr<Reply>>;

// Calls that read rows use the callback API, so that a slow client holds no
// thread. The others may wait for the disk, and run on gRPC's own threads.
using Generated = v1::JagfeedService;
using Base = Generated::WithRawCallbackMethod_Get<
    Generated::WithRawCallbackMethod_GetBatch<
        Generated::WithRawCallbackMethod_StreamBatches<
            Generated::WithRawCallbackMethod_StreamRows<Generated::Service>>>>;

v1::Dataset Describe(const std::string& name, const Store& store) {
  const std::shared_ptr<const Snapshot> snapshot = store.snapshot();
  v1::Dataset dataset;
  dataset.set_name(name);
  dataset.set_instance(snapshot->manifest->instance);
  *dataset.mutable_fields() = wire::ToProto(snapshot->manifest->schema);
  dataset.set_rows(snapshot->rows);
  dataset.set_sealed(snapshot->sealed);
  dataset.set_stored_bytes(snapshot->StoredBytes());
  return dataset;
}

// Runs the body of a call on one dataset.
grpc::Status Handle(const std::string& dataset, auto body) {
  return wire::ToGrpc(InDataset(body(), dataset));
}

class Service final : public Base {
 public:
  Service(Catalog& catalog, Metrics& metrics,
          std::chrono::milliseconds push_timeout)
      : catalog_(catalog), metrics_(metrics), push_timeout_(push_timeout) {}

  grpc::Status CreateDataset(Context* /*context*/,
                             const v1::CreateDatasetRequest* request,
                             v1::CreateDatasetResponse* response) override {
    return Handle(request->name(), [&] {
      if (!request->device().empty() && request->device() != "cpu") {
        return FailedPrecondition("device ", Quoted(request->device()),
                                  " is not available; only 'cpu' is");
      }
      JAGFEED_ASSIGN_OR_RETURN(Schema schema,
                               wire::FromProto(request->fields()));
      JAGFEED_ASSIGN_OR_RETURN(
          const auto store,
          catalog_.Create(request->name(),
                          {request->instance(), std::move(schema)},
                          {request->reserve_rows(), request->reserve_bytes()}));
      *response->mutable_dataset() = Describe(request->name(), *store);
      return absl::OkStatus();
    });
  }

  grpc::Status ListDatasets(Context* /*context*/,
                            const v1::ListDatasetsRequest* /*request*/,
                            v1::ListDatasetsResponse* response) override {
    for (const std::string& name : catalog_.Names()) response->add_names(name);
    return grpc::Status::OK;
  }

  grpc::Status DescribeDataset(Context* /*context*/,
                               const v1::DescribeDatasetRequest* request,
                               v1::DescribeDatasetResponse* response) override {
    return Handle(request->name(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(
          const auto store,
          catalog_.Find(request->name(), request->instance()));
      *response->mutable_dataset() = Describe(request->name(), *store);
      return absl::OkStatus();
    });
  }

  grpc::Status SealDataset(Context* /*context*/,
                           const v1::SealDatasetRequest* request,
                           v1::SealDatasetResponse* response) override {
    return Handle(request->name(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(
          const auto store,
          catalog_.Find(request->name(), request->instance()));
      JAGFEED_RETURN_IF_ERROR(store->Seal());
      *response->mutable_dataset() = Describe(request->name(), *store);
      return absl::OkStatus();
    });
  }

  grpc::Status DropDataset(Context* /*context*/,
                           const v1::DropDatasetRequest* request,
                           v1::DropDatasetResponse* /*response*/) override {
    return Handle(request->name(), [&] {
      return catalog_.Drop(request->name(), request->instance());
    });
  }

  grpc::Status Push(Context* context,
                    grpc::ServerReader<v1::PushRequest>* reader,
                    v1::PushResponse* response) override {
    auto pushed =
        ReceivePush(*context, *reader, catalog_, metrics_, push_timeout_);
    if (pushed.ok()) *response = *std::move(pushed);
    return wire::ToGrpc(pushed.status());
  }

  Stream* Get(StreamContext* /*context*/,
              const grpc::ByteBuffer* bytes) override {
    return Serve<v1::GetRequest>(*bytes, [this](auto& request) -> OpenedReply {
      v1::GetBatchRequest batch;
      *batch.mutable_view() = request.view();
      batch.add_rows(request.row());
      JAGFEED_ASSIGN_OR_RETURN(Reading reading, ResolveBatch(catalog_, batch));
      return ReplyWithOneRow(std::move(reading));
    });
  }

  Stream* GetBatch(StreamContext* /*context*/,
                   const grpc::ByteBuffer* bytes) override {
    return Serve<v1::GetBatchRequest>(
        *bytes, [this](auto& request) -> OpenedReply {
          JAGFEED_ASSIGN_OR_RETURN(Reading reading,
                                   ResolveBatch(catalog_, request));
          return ReplyWithBatches(std::move(reading));
        });
  }

  grpc::Status PlanEpoch(Context* /*context*/,
                         const v1::PlanEpochRequest* request,
                         v1::PlanEpochResponse* response) override {
    return Handle(request->epoch().view().dataset(), [&] {
      JAGFEED_ASSIGN_OR_RETURN(const Reading reading,
                               ResolveWholeEpoch(request->epoch()));
      response->set_steps(reading.epoch_steps);
      *response->mutable_cursor() =
          wire::ToProto(reading.start.value_or(Cursor()));
      return absl::OkStatus();
    });
  }

  Stream* StreamBatches(StreamContext* /*context*/,
                        const grpc::ByteBuffer* bytes) override {
    return Serve<v1::StreamBatchesRequest>(
        *bytes, [this](auto& request) -> OpenedReply {
          JAGFEED_ASSIGN_OR_RETURN(Reading reading,
                                   ResolveWholeEpoch(request.epoch()));
          return ReplyWithBatches(std::move(reading));
        });
  }

  Stream* StreamRows(StreamContext* /*context*/,
                     const grpc::ByteBuffer* bytes) override {
    return Serve<v1::StreamRowsRequest>(
        *bytes, [this](auto& request) -> OpenedReply {
          JAGFEED_ASSIGN_OR_RETURN(
              Reading reading, request.has_batch()
                                   ? ResolveBatch(catalog_, request.batch())
                                   : ResolveEpoch(catalog_, request.epoch()));
          return ReplyWithRows(std::move(reading));
        });
  }

 private:
  // Parses a request and answers it with open(request), all on workers.
  template <typename Request>
  Stream* Serve(const grpc::ByteBuffer& bytes, auto open) {
    return new ReplyStream(
        [bytes, open](std::string& dataset) -> OpenedReply {
          Request request;
          JAGFEED_RETURN_IF_ERROR(wire::Parse(bytes, request));
          dataset = wire::ViewOf(request).dataset();
          return open(request);
        },
        workers_, metrics_);
  }

  // Also makes sure that no batch of the epoch will fail for a row's size.
  absl::StatusOr<Reading> ResolveWholeEpoch(const v1::Epoch& epoch) const {
    JAGFEED_ASSIGN_OR_RETURN(Reading reading, ResolveEpoch(catalog_, epoch));
    JAGFEED_RETURN_IF_ERROR(CheckAllRowsFit(reading.layout, *reading.view));
    return reading;
  }

  Catalog& catalog_;
  Metrics& metrics_;
  const std::chrono::milliseconds push_timeout_;
  // More than the cores on a small machine: a gather may wait for the disk.
  WorkerPool workers_{std::max(4U, std::thread::hardware_concurrency())};
};

}  // namespace

std::unique_ptr<grpc::Service> NewService(
    Catalog& catalog, Metrics& metrics,
    std::chrono::milliseconds push_timeout) {
  return std::make_unique<Service>(catalog, metrics, push_timeout);
}

}  // namespace jagfeed::server
