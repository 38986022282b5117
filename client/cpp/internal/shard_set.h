#ifndef JAGFEED_CLIENT_INTERNAL_SHARD_SET_H_
#define JAGFEED_CLIENT_INTERNAL_SHARD_SET_H_

#include <vector>

#include "absl/status/status.h"
#include "jagfeed/client/internal/view_state.h"

namespace jagfeed::internal {

// Checks that the views which are about to be joined read whole sets of shards,
// as CheckWholeSets says. They must be resolved.
//
// A load that replaces a set stages every part before it publishes any. So if
// it was cut short, some views read new parts, and the others read old ones
// whose successors are the rest of the new set. This moves those views to the
// successors.
absl::Status SettleShardSets(std::vector<ViewState>& views, bool allow_partial);

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_SHARD_SET_H_
