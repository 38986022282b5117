#ifndef JAGFEED_CLIENT_INTERNAL_VIEW_STATE_H_
#define JAGFEED_CLIENT_INTERNAL_VIEW_STATE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "jagfeed/client/internal/connection.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::internal {

// What a View hides from the public headers. Immutable once shared.
struct ViewState {
  absl::StatusOr<v1::Dataset> Describe() const {
    v1::DescribeDatasetRequest request;
    request.set_name(spec.dataset());
    request.set_instance(spec.instance());
    v1::DescribeDatasetResponse response;
    JAGFEED_RETURN_IF_ERROR(
        connection->Ask("DescribeDataset", request, response));
    return std::move(*response.mutable_dataset());
  }

  std::shared_ptr<const Connection> connection;
  v1::View spec;
  Schema schema;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_VIEW_STATE_H_
