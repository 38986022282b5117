#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/proto/row_stream.h"
#include "jagfeed/server/reading.h"
#include "jagfeed/server/replies.h"

namespace jagfeed::server {
namespace {

class RowsReply final : public Reply {
 public:
  RowsReply(Reading reading, v1::RowsHeader header)
      : encoder_(std::move(reading.view), std::move(reading.steps),
                 std::move(header),
                 /*with_fields=*/true) {}

  // All of the view's rows.
  RowsReply(const std::shared_ptr<const ResolvedView>& view,
            v1::RowsHeader header, bool with_fields)
      : encoder_(view, PlanScan(view), std::move(header), with_fields) {}

  absl::StatusOr<bool> Next(grpc::ByteBuffer& message) override {
    return encoder_.Next(message);
  }
  int64_t rows() const override { return encoder_.rows(); }

 private:
  wire::RowEncoder encoder_;
};

}  // namespace

OpenedReply OpenReply(const Planner& planner,
                      const v1::StreamRowsRequest& request) {
  v1::RowsHeader header;
  if (request.has_row_ids()) {
    JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                             planner.resolver().Resolve(request.row_ids()));
    return std::make_unique<RowsReply>(resolved.view, header,
                                       /*with_fields=*/false);
  }
  header.set_omits_row_ids(request.has_shape() || request.has_slice());
  if (request.has_shape()) {
    JAGFEED_ASSIGN_OR_RETURN(const auto view,
                             ResolveField(planner.resolver(), request.shape()));
    header.set_omits_values(true);
    return std::make_unique<RowsReply>(view, header, /*with_fields=*/true);
  }
  if (request.has_slice()) {
    JAGFEED_ASSIGN_OR_RETURN(FieldSlice slice,
                             ResolveSlice(planner.resolver(), request.slice()));
    wire::Append(slice.shape, *header.mutable_slice_shape());
    header.set_slice_elements(slice.elements);
    return std::make_unique<RowsReply>(
        std::make_shared<ResolvedView>(std::move(slice.view)), header,
        /*with_fields=*/true);
  }
  JAGFEED_ASSIGN_OR_RETURN(
      Reading reading, request.has_batch()
                           ? ResolveBatch(planner.resolver(), request.batch())
                           : ResolveEpoch(planner, request.epoch()));
  if (reading.start) *header.mutable_cursor() = wire::ToProto(*reading.start);
  return std::make_unique<RowsReply>(std::move(reading), header);
}

}  // namespace jagfeed::server
