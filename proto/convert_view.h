// The conversion between messages and core types, for the parts of a view.

#ifndef JAGFEED_PROTO_CONVERT_VIEW_H_
#define JAGFEED_PROTO_CONVERT_VIEW_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/plan/epoch_spec.h"
#include "jagfeed/core/view/operation.h"
#include "jagfeed/core/view/view_spec.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/v1/view.pb.h"

namespace jagfeed::wire {

// A longer list of positions is uploaded once, and then named by its digest.
inline constexpr int64_t kMostInlinePositions = 4096;

v1::Index ToProto(const Index& index);
absl::StatusOr<Index> FromProto(const v1::Index& index);

v1::Subscript ToProto(const Subscript& subscript);
absl::StatusOr<Subscript> FromProto(const v1::Subscript& subscript);

v1::ValueStep ToProto(const ValueStep& step);
absl::StatusOr<ValueStep> FromProto(const v1::ValueStep& step);

// Precondition: its expressions pass CheckSize. A long list of positions is
// left out, for the caller to upload.
v1::Operation ToProto(const Operation& operation);

absl::StatusOr<Operation> FromProto(const v1::Operation& operation);
absl::StatusOr<std::vector<Operation>> FromProto(
    const Repeated<v1::Operation>& operations);

v1::Mix ToProto(const MixOptions& options);
MixOptions FromProto(const v1::Mix& mix);

v1::Outline ToProto(const OutlineSpec& outline);
absl::StatusOr<ViewSpec> FromProto(const v1::View& view);
absl::StatusOr<EpochSpec> FromProto(const v1::Epoch& epoch);

// The operation's list of positions, or null if it has none.
v1::Positions* PositionsIn(v1::Operation& operation);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_CONVERT_VIEW_H_
