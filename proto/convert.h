// The one conversion between messages and core types. FromProto checks only
// what the core type could not represent; core checks the rest.

#ifndef JAGFEED_PROTO_CONVERT_H_
#define JAGFEED_PROTO_CONVERT_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/collate/usage.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/plan/plan_stats.h"
#include "jagfeed/core/store/shard_part.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::wire {

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;
using Integers = google::protobuf::RepeatedField<int64_t>;

inline std::span<const int64_t> AsSpan(const Integers& integers) {
  return {integers.data(), static_cast<size_t>(integers.size())};
}
auto ToVector(const auto& repeated) {
  return std::vector(repeated.begin(), repeated.end());
}
void Append(const auto& values, auto& repeated) {
  repeated.Add(values.begin(), values.end());
}

// The view that a request reads.
const v1::View& ViewOf(const auto& request) { return request.view(); }
inline const v1::View& ViewOf(const v1::StreamBatchesRequest& request) {
  return request.epoch().view();
}
inline const v1::View& ViewOf(const v1::PlanEpochRequest& request) {
  return request.epoch().view();
}
inline const v1::View& ViewOf(const v1::StreamRowsRequest& request) {
  if (request.has_batch()) return request.batch().view();
  if (request.has_slice()) return request.slice().view();
  if (request.has_shape()) return request.shape().view();
  if (request.has_shard()) return request.shard().part();
  return request.has_row_ids() ? request.row_ids() : request.epoch().view();
}

v1::DType ToProto(DType dtype);
absl::StatusOr<DType> FromProto(v1::DType dtype);

v1::Scalar ToProto(Scalar scalar);
Scalar FromProto(const v1::Scalar& scalar);

Repeated<v1::Field> ToProto(const Schema& schema);
absl::StatusOr<Schema> FromProto(const Repeated<v1::Field>& fields);

v1::ShardPart ToProto(const ShardPart& part);
absl::StatusOr<ShardPart> FromProto(const v1::ShardPart& part);

v1::CollateOptions ToProto(const CollateOptions& options);
absl::StatusOr<CollateOptions> FromProto(const v1::CollateOptions& options);

v1::PlanOptions ToProto(const PlanOptions& options);
PlanOptions FromProto(const v1::PlanOptions& options);

v1::Cursor ToProto(const Cursor& cursor);
Cursor FromProto(const v1::Cursor& cursor);

v1::Usage ToProto(const Usage& usage);
Usage FromProto(const v1::Usage& usage);

v1::PlanStats ToProto(const PlanStats& stats);
PlanStats FromProto(const v1::PlanStats& stats);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_CONVERT_H_
