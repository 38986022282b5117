#include "jagfeed/client/internal/shard_set.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::internal {
namespace {

// Adds the view's dataset. For a join, it adds the parts of those sets that the
// join has only some of: two whole sets of one name, as on two clusters, may be
// joined.
void ListDatasets(const ViewState& view, std::vector<JoinedDataset>& datasets) {
  if (view.spec.parts().empty()) {
    const auto part = view.parts.find(view.spec.dataset());
    datasets.push_back({view.spec.dataset(), view.connection->address(),
                        part == view.parts.end()
                            ? std::nullopt
                            : std::optional(part->second)});
    return;
  }
  std::vector<const ViewState*> holders = {&view};
  for (const ViewState::Shard& shard : view.shards)
    holders.push_back(shard.view.get());
  std::map<std::string, std::map<int, JoinedDataset>> by_load;
  for (const ViewState* holder : holders) {
    for (const auto& [name, part] : holder->parts)
      by_load[part.load_id][part.index] = {name, holder->connection->address(),
                                           part, /*chosen=*/true};
  }
  for (const auto& [load, set] : by_load) {
    for (const auto& [index, dataset] : set) {
      if (std::ssize(set) < dataset.part.value_or(ShardPart()).count)
        datasets.push_back(dataset);
    }
  }
}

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
  const auto check = [&] {
    std::vector<JoinedDataset> datasets;
    for (const ViewState& view : views) ListDatasets(view, datasets);
    return CheckWholeSets(datasets, allow_partial);
  };
  if (check().ok()) return absl::OkStatus();

  std::set<std::string> loads;
  for (const ViewState& view : views) {
    for (const auto& [name, part] : view.parts) loads.insert(part.load_id);
  }
  for (ViewState& view : views) {
    if (view.spec.parts().empty())
      JAGFEED_RETURN_IF_ERROR(FollowSuccessor(view, loads));
  }
  return check();
}

}  // namespace jagfeed::internal
