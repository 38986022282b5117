// The answer to each call that has one request and one reply, as service.proto
// describes it.

#ifndef JAGFEED_SERVER_UNARY_H_
#define JAGFEED_SERVER_UNARY_H_

#include "absl/status/statusor.h"
#include "jagfeed/server/engine.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

absl::StatusOr<v1::CreateDatasetResponse> Answer(
    Engine& engine, const v1::CreateDatasetRequest& request);
absl::StatusOr<v1::PublishDatasetResponse> Answer(
    Engine& engine, const v1::PublishDatasetRequest& request);
absl::StatusOr<v1::ListDatasetsResponse> Answer(
    Engine& engine, const v1::ListDatasetsRequest& request);
absl::StatusOr<v1::DescribeDatasetResponse> Answer(
    Engine& engine, const v1::DescribeDatasetRequest& request);
absl::StatusOr<v1::SealDatasetResponse> Answer(
    Engine& engine, const v1::SealDatasetRequest& request);
absl::StatusOr<v1::MoveDatasetResponse> Answer(
    Engine& engine, const v1::MoveDatasetRequest& request);
absl::StatusOr<v1::DropDatasetResponse> Answer(
    Engine& engine, const v1::DropDatasetRequest& request);
absl::StatusOr<v1::DescribeViewResponse> Answer(
    Engine& engine, const v1::DescribeViewRequest& request);
absl::StatusOr<v1::PlanEpochResponse> Answer(
    Engine& engine, const v1::PlanEpochRequest& request);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_UNARY_H_
