#include "jagfeed/client/internal/shard_set.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::internal {
namespace {

// Moves the view to its dataset's successor, if that belongs to one of these
// loads.
absl::Status FollowSuccessor(ViewState& view,
                             const std::set<std::string>& loads) {
  v1::DescribeDatasetRequest request;
  request.set_name(view.spec.dataset());
  request.set_instance(view.spec.instance());
  v1::DescribeDatasetResponse response;
  const absl::Status described =
      view.connection->Ask("DescribeDataset", request, response);
  if (absl::IsNotFound(described))
    return absl::OkStatus();  // The check will call it stale.
  JAGFEED_RETURN_IF_ERROR(described);
  const v1::Dataset& old = response.dataset();
  if (!loads.contains(old.successor().part().load_id()))
    return absl::OkStatus();

  JAGFEED_ASSIGN_OR_RETURN(const auto operations,
                           wire::FromProto(view.spec.operations()));
  const auto by_position = [](const Operation& operation) {
    return TraitsOf(operation).by_position;
  };
  if (view.spec.fingerprint() != old.fingerprint() ||
      std::ranges::any_of(operations, by_position)) {
    return InDataset(
        FailedPrecondition("a load that replaces it was cut short, and this "
                           "view chose rows of the old part on ",
                           Quoted(view.connection->address()),
                           " by position; choose them after the concat, or run "
                           "the load again"),
        view.spec.dataset());
  }
  JAGFEED_RETURN_IF_ERROR(view.PointAt(old.successor()));
  return view.Resolve();
}

}  // namespace

absl::Status SettleShardSets(std::vector<ViewState>& views,
                             bool allow_partial) {
  const auto is_dataset = [](const ViewState& view) {
    return view.spec.parts().empty();
  };
  const auto check = [&] {
    std::vector<JoinedDataset> datasets;
    for (const ViewState& view : views) {
      // A join was checked when it was made.
      if (is_dataset(view))
        datasets.push_back(
            {view.spec.dataset(), view.connection->address(), view.part});
    }
    return CheckWholeSets(datasets, allow_partial);
  };
  if (check().ok()) return absl::OkStatus();

  std::set<std::string> loads;
  for (const ViewState& view : views) {
    if (view.part) loads.insert(view.part->load_id);
  }
  for (ViewState& view : views) {
    if (is_dataset(view)) JAGFEED_RETURN_IF_ERROR(FollowSuccessor(view, loads));
  }
  return check();
}

}  // namespace jagfeed::internal
