#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/proto/row_stream.h"
#include "jagfeed/server/reading.h"
#include "jagfeed/server/replies.h"

namespace jagfeed::server {
namespace {

class RowsReply final : public Reply {
 public:
  explicit RowsReply(Reading reading)
      : encoder_(std::move(reading.view), std::move(reading.steps), {},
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

OpenedReply OpenReply(const Resolver& resolver,
                      const v1::StreamRowsRequest& request) {
  v1::RowsHeader header;
  if (request.has_row_ids()) {
    JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                             resolver.Resolve(request.row_ids()));
    return std::make_unique<RowsReply>(resolved.view, header,
                                       /*with_fields=*/false);
  }
  header.set_omits_row_ids(true);
  if (request.has_shape()) {
    JAGFEED_ASSIGN_OR_RETURN(const auto view,
                             ResolveField(resolver, request.shape()));
    header.set_omits_values(true);
    return std::make_unique<RowsReply>(view, header, /*with_fields=*/true);
  }
  if (request.has_slice()) {
    JAGFEED_ASSIGN_OR_RETURN(FieldSlice slice,
                             ResolveSlice(resolver, request.slice()));
    wire::Append(slice.shape, *header.mutable_slice_shape());
    header.set_slice_elements(slice.elements);
    return std::make_unique<RowsReply>(
        std::make_shared<ResolvedView>(std::move(slice.view)), header,
        /*with_fields=*/true);
  }
  JAGFEED_ASSIGN_OR_RETURN(Reading reading,
                           request.has_batch()
                               ? ResolveBatch(resolver, request.batch())
                               : ResolveEpoch(resolver, request.epoch()));
  return std::make_unique<RowsReply>(std::move(reading));
}

}  // namespace jagfeed::server
