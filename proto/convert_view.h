// The conversion between messages and core types, for the parts of a view.

#ifndef JAGFEED_PROTO_CONVERT_VIEW_H_
#define JAGFEED_PROTO_CONVERT_VIEW_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/view/operation.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/v1/view.pb.h"

namespace jagfeed::wire {

// A longer list of positions is uploaded once, and then named by its digest.
inline constexpr int64_t kMostInlinePositions = 4096;

std::string PositionsDigest(std::span<const int64_t> positions);

v1::Index ToProto(const Index& index);
absl::StatusOr<Index> FromProto(const v1::Index& index);

v1::Subscript ToProto(const Subscript& subscript);
absl::StatusOr<Subscript> FromProto(const v1::Subscript& subscript);

v1::ValueStep ToProto(const ValueStep& step);
absl::StatusOr<ValueStep> FromProto(const v1::ValueStep& step);

// Precondition: its expressions pass CheckSize. A long list of positions is
// left out, for the caller to upload.
v1::Operation ToProto(const Operation& operation);

using PositionsFinder =
    absl::FunctionRef<absl::StatusOr<Buffer>(const std::string& digest)>;
absl::StatusOr<Operation> FromProto(const v1::Operation& operation,
                                    PositionsFinder find);

v1::Mix ToProto(const MixOptions& options);
MixOptions FromProto(const v1::Mix& mix);

// The operation's list of positions, or null if it has none.
v1::Positions* PositionsIn(v1::Operation& operation);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_CONVERT_VIEW_H_
