#include "jagfeed/client/internal/rows_call.h"

#include <algorithm>
#include <utility>

#include "jagfeed/proto/convert.h"

namespace jagfeed::internal {
namespace {

// Each grant costs both sides a system call, so it is for several messages.
constexpr int64_t kGrant = 4;
// The messages that may be on their way, beyond those for the round trip.
constexpr int64_t kLeastWindow = 2 * kGrant;
constexpr int64_t kMostWindow = 128;

}  // namespace

absl::Status WithServersErrors(Transport& best,
                               absl::FunctionRef<absl::Status()> read) {
  absl::Status status = read();
  if (!absl::IsInvalidArgument(status) || best == Transport::kGrpc)
    return status;
  best = Transport::kGrpc;
  return read();
}

absl::Status RowsCall::Start(v1::StreamRowsRequest request, Transport best,
                             cuda::Gpu* gpu) {
  using enum Transport;
  dataset_ = wire::ViewOf(request).dataset();
  if (link_->mapper() == nullptr) best = kGrpc;
  for (;; best = route_.transport == kSharedGpuMemory ? kSharedMemory : kGrpc) {
    request.clear_sharing();
    if (best != kGrpc) {
      v1::Sharing& sharing = *request.mutable_sharing();
      sharing.set_unless_server(link_->mapper()->unreachable_server());
      // A new mapping costs as much as receiving this does.
      sharing.set_least_bytes(gpu == nullptr ? 4 << 20 : 0);
      if (best == kSharedGpuMemory) sharing.set_gpu_uuid(gpu->uuid());
    }
    JAGFEED_RETURN_IF_ERROR(Send(request));
    route_.transport = kGrpc;
    mappings_.clear();
    if (best == kGrpc || !rows_->shared()) return absl::OkStatus();

    absl::Status mapped = MapRegions(best == kSharedGpuMemory ? gpu : nullptr);
    if (mapped.ok() && !request.has_epoch()) link_->mapper()->Linger(mappings_);
    if (mapped.ok() || absl::IsUnavailable(mapped) ||
        absl::IsCancelled(mapped)) {
      return mapped;
    }
    route_.obstacle.Update(mapped);
  }
}

absl::Status RowsCall::Start(const ViewState& view,
                             v1::StreamRowsRequest request, Transport best,
                             cuda::Gpu* gpu) {
  if (view.shards.empty() || request.has_shape() || request.has_row_ids())
    return Start(std::move(request), best, gpu);
  request.set_plan_only(true);
  JAGFEED_RETURN_IF_ERROR(Start(request, Transport::kGrpc));
  shards_ = std::make_unique<ShardRows>(view, request, *rows_, [this] {
    before_wait_();
    return interrupt_();
  });
  return absl::OkStatus();
}

absl::Status RowsCall::Send(v1::StreamRowsRequest& request) {
  call_ = std::make_unique<Call>(*link_, "StreamRows", interrupt_);
  rows_ = std::make_unique<wire::RowDecoder>([this](grpc::ByteBuffer& message) {
    absl::StatusOr<bool> received = Receive(message);
    failure_ = received.status();
    return received;
  });
  started_ = absl::Now();
  received_ = 0;
  request.set_version(wire::kRowStreamVersion);
  request.set_credit(granted_ = kLeastWindow);
  failure_ = call_->Send(request, /*last=*/false).status();
  JAGFEED_RETURN_IF_ERROR(failure_.ok() ? rows_->ReadHeader() : failure_);
  call_->ExpectSteadyReplies();
  return absl::OkStatus();
}

absl::StatusOr<bool> RowsCall::Receive(grpc::ByteBuffer& message) {
  before_wait_();
  // Twice what a round trip takes at the rate so far, so that the rate can
  // grow.
  const absl::Duration elapsed =
      std::max(absl::Now() - started_, link_->round_trip());
  const int64_t in_transit =
      2 * received_ * link_->round_trip() / (elapsed + absl::Microseconds(1));
  const int64_t wanted =
      received_ + std::min(kLeastWindow + in_transit, kMostWindow);
  if (wanted >= granted_ + kGrant) {
    v1::StreamRowsRequest grant;
    grant.set_credit(wanted - std::exchange(granted_, wanted));
    JAGFEED_RETURN_IF_ERROR(call_->Send(grant, /*last=*/false).status());
  }
  ++received_;
  return call_->Receive(message);
}

absl::Status RowsCall::MapRegions(cuda::Gpu* gpu) {
  route_.transport = Transport::kSharedMemory;
  std::vector<std::vector<Region>> fields;
  for (const v1::FieldCoding& coding : rows_->header().codings()) {
    std::vector<Region>& regions = fields.emplace_back();
    for (const v1::Region& region : coding.regions()) {
      if (!region.gpu_copy().empty()) {
        if (gpu == nullptr)
          return wire::MalformedReply("it shares a GPU unasked");
        route_.transport = Transport::kSharedGpuMemory;
      }
      JAGFEED_ASSIGN_OR_RETURN(
          Mapping mapping,
          link_->mapper()->Map(rows_->header(), region, gpu, interrupt_));
      regions.push_back(*mapping);
      mappings_.push_back(std::move(mapping));
    }
  }
  rows_->set_regions(std::move(fields));
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
