// One view of several.

#ifndef JAGFEED_CORE_VIEW_COMBINE_H_
#define JAGFEED_CORE_VIEW_COMBINE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/view/operation.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

using ViewParts = std::vector<std::shared_ptr<const ResolvedView>>;

// The parts' rows in order. They must have the same fields. A row's id is its
// position here.
absl::StatusOr<ResolvedView> Concatenate(const ViewParts& parts);

// One epoch's draw from the parts, with the ids that Concatenate gives.
//
// Epochs are consecutive stretches of one endless stream, in which the parts
// take evenly spaced turns. A part gives its rows in shuffled cycles, so none
// comes again before all have come.
absl::StatusOr<ResolvedView> MixParts(const ViewParts& parts,
                                      const MixOptions& options, int64_t epoch);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_COMBINE_H_
