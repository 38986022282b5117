// One view of several, which must have the same fields. Parts on several
// servers are shards, and must be sealed. A row's id is its position among all
// the parts' rows.

#ifndef JAGFEED_CLIENT_COMBINE_H_
#define JAGFEED_CLIENT_COMBINE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/client/view.h"

namespace jagfeed {

struct ConcatOptions {
  bool allow_partial =
      false;  // Whether parts of a set of shards may be missing.
};

// Parts that one load spread over several servers must come once each and in
// order, and none may be stale. Otherwise it is FAILED_PRECONDITION, with what
// is wrong. If a replacement of the set was cut short, the view reads the new
// set.
absl::StatusOr<View> Concat(const std::vector<View>& parts,
                            const ConcatOptions& options = {});

// Each epoch draws from the parts in fixed proportions. It goes on where the
// last stopped, so all of a part's rows come before any comes again.
absl::StatusOr<View> Mix(const std::vector<View>& parts,
                         const MixOptions& options);

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_COMBINE_H_
