#ifndef JAGFEED_SERVER_READING_H_
#define JAGFEED_SERVER_READING_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/step.h"
#include "jagfeed/core/view/field_slice.h"
#include "jagfeed/core/view/resolved_view.h"
#include "jagfeed/server/planner.h"
#include "jagfeed/server/shard_reader.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

// A request to read, checked and resolved: which rows, in which steps, and how
// they are to be laid out.
struct Reading {
  std::shared_ptr<const ResolvedView> view;
  std::unique_ptr<StepSource> steps;
  BatchLayout layout;
  int64_t value_bytes = kSaturated;  // For a batch or a slice.
  std::optional<Cursor> start = {};  // For an epoch.
};

// Returns the same reading, which now asks the disk for its rows ahead of time
// if they outgrow memory. ResolveBatch, ResolveEpoch and ResolveShard do this
// themselves.
Reading Paged(Reading reading);

absl::StatusOr<Resolved> ResolveView(const Resolver& resolver,
                                     const v1::View& view);
absl::StatusOr<ShardSpec> SpecOf(const v1::ShardRequest& request);

absl::StatusOr<Reading> ResolveBatch(const Resolver& resolver,
                                     const v1::GetBatchRequest& request);
absl::StatusOr<Reading> ResolveEpoch(const Planner& planner,
                                     const v1::Epoch& epoch);
absl::StatusOr<Reading> ResolveShard(const ShardReader& shards,
                                     const v1::ShardRequest& request);

absl::StatusOr<FieldSlice> ResolveSlice(const Resolver& resolver,
                                        const v1::SliceRequest& request);
// A view of just the one field.
absl::StatusOr<std::shared_ptr<const ResolvedView>> ResolveField(
    const Resolver& resolver, const v1::ShapeRequest& request);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_READING_H_
