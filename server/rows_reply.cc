#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/paging.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/proto/convert_view.h"
#include "jagfeed/proto/row_stream.h"
#include "jagfeed/server/reading.h"
#include "jagfeed/server/replies.h"

namespace jagfeed::server {
namespace {

class RowsReply final : public Reply {
 public:
  template <typename... Arguments>
  explicit RowsReply(Arguments&&... arguments)
      : encoder_(std::forward<Arguments>(arguments)...) {}

  absl::StatusOr<bool> Next(int64_t bytes, grpc::ByteBuffer& message) override {
    return encoder_.Next(bytes, message);
  }
  int64_t rows() const override { return encoder_.rows(); }

 private:
  wire::RowEncoder encoder_;
};

// Empty messages without end, of which the client asks for one now and then.
class HoldReply final : public Reply {
 public:
  explicit HoldReply(std::shared_ptr<const void> held)
      : held_(std::move(held)) {}

  absl::StatusOr<bool> Next(int64_t /*bytes*/,
                            grpc::ByteBuffer& message) override {
    message = wire::Serialize(v1::StreamRowsResponse());
    return true;
  }

 private:
  const std::shared_ptr<const void> held_;
};

// Finds the rows that a request is for, and describes them in `header`.
absl::StatusOr<Reading> Resolve(Engine& engine,
                                const v1::StreamRowsRequest& request,
                                v1::RowsHeader& header) {
  const Resolver& resolver = engine.resolver;
  const auto all_of = [](const std::shared_ptr<const ResolvedView>& view) {
    return Reading{view, PlanScan(view), /*layout=*/nullptr};
  };
  header.set_omits_row_ids(!request.plan_only() &&
                           (request.has_shape() || request.has_slice()));
  header.set_omits_values(request.plan_only() || request.has_shape() ||
                          request.has_row_ids());
  if (request.has_shard()) return ResolveShard(engine.shards, request.shard());
  if (request.has_row_ids()) {
    JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                             ResolveView(resolver, request.row_ids()));
    return all_of(resolved.view);
  }
  if (request.has_shape()) {
    JAGFEED_ASSIGN_OR_RETURN(const auto view,
                             ResolveField(resolver, request.shape()));
    return all_of(view);
  }
  if (request.has_slice()) {
    JAGFEED_ASSIGN_OR_RETURN(FieldSlice slice,
                             ResolveSlice(resolver, request.slice()));
    wire::Append(slice.shape, *header.mutable_slice_shape());
    header.set_slice_elements(slice.elements);
    for (const Operation& operation : slice.on_each_row) {
      if (request.plan_only())
        *header.add_slice_operations() = wire::ToProto(operation);
    }
    Reading reading =
        all_of(std::make_shared<ResolvedView>(std::move(slice.view)));
    reading.value_bytes = SaturatingMultiply(
        slice.elements, SizeOf(reading.view->schema()[0].dtype));
    return Paged(std::move(reading));
  }
  return request.has_batch() ? ResolveBatch(resolver, request.batch())
                             : ResolveEpoch(engine.planner, request.epoch());
}

}  // namespace

OpenedReply OpenReply(Engine& engine, const v1::StreamRowsRequest& request,
                      const HandOver& hand_over) {
  JAGFEED_RETURN_IF_ERROR(wire::CheckRowStreamVersion(request.version()));
  if (const v1::ShardRequest& shard = request.shard();
      !shard.hold().empty() && shard.row_ids().empty()) {
    JAGFEED_ASSIGN_OR_RETURN(const ShardSpec spec, SpecOf(shard));
    JAGFEED_ASSIGN_OR_RETURN(auto held, engine.shards.Hold(spec, shard.hold()));
    return std::make_unique<HoldReply>(std::move(held));
  }
  v1::RowsHeader header;
  JAGFEED_ASSIGN_OR_RETURN(Reading reading, Resolve(engine, request, header));
  if (reading.start) *header.mutable_cursor() = wire::ToProto(*reading.start);
  const v1::Sharing& sharing = request.sharing();
  // A client's own page faults would undo the paging.
  if (request.has_sharing() && !header.omits_values() &&
      reading.value_bytes >= sharing.least_bytes() &&
      sharing.unless_server() != hand_over.server_id() &&
      !OutgrowsMemory(*reading.view)) {
    header.set_socket(hand_over.socket());
    header.set_server(hand_over.server_id());
  }
  return std::make_unique<RowsReply>(
      std::move(reading.view), std::move(reading.steps), std::move(header),
      /*with_fields=*/!request.has_row_ids(), [&](const std::string& store_id) {
        return hand_over.FindCopy(store_id, sharing.gpu_uuid());
      });
}

}  // namespace jagfeed::server
