#ifndef JAGFEED_CLIENT_INTERNAL_VIEW_STATE_H_
#define JAGFEED_CLIENT_INTERNAL_VIEW_STATE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/client/internal/connection.h"
#include "jagfeed/core/store/shard_part.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::internal {

// What a View hides from the public headers. Immutable once shared.
struct ViewState {
  // Connection::Retry, for a call that reads this view. If the server lacks one
  // of its lists or its shards' shapes, as after a restart, this uploads them
  // and tries again.
  absl::Status Retry(const Interrupt& interrupt, Attempt attempt,
                     Turn turn = {}) const;
  // A unary call that reads this view.
  absl::Status Ask(const char* method,
                   const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& response,
                   Turn turn = {}) const;

  absl::StatusOr<v1::Dataset> DescribeDataset(const Interrupt& interrupt) const;
  // Checks `spec` on the server, pins it to the rows that it has now, and sets
  // `schema`, `rows` and `parts`.
  absl::Status Resolve();
  // Makes `spec` read this dataset: by its instance on one server, and by its
  // rows on replicas.
  absl::Status PointAt(const v1::Dataset& dataset);

  // For a resolved view: the same rows, as a shard of a view that spans
  // servers.
  absl::StatusOr<v1::Outline> Outline() const;

  v1::SavedView Save() const;

  // A view on another server, which an outline in `spec` stands for.
  struct Shard {
    std::shared_ptr<const ViewState> view;
    v1::Outline outline;
  };

  // If there are shards, that of the first, which plans.
  std::shared_ptr<const Connection> connection;
  std::vector<Shard> shards;  // In the order of their rows.
  v1::View spec;
  // The long lists of positions that `spec` names, by digest.
  std::map<std::string, Buffer> lists;
  Schema schema;
  std::optional<int64_t> rows;  // Unset for a dataset itself, which may grow.
  // By name, for those of the datasets in `spec` that are parts of sets.
  std::map<std::string, ShardPart> parts;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_VIEW_STATE_H_
