// The two sides of a view that spans servers. One server plans from outlines of
// all the parts, and each part's own server gives the values.

#ifndef JAGFEED_CORE_VIEW_OUTLINE_H_
#define JAGFEED_CORE_VIEW_OUTLINE_H_

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// The extents of all the view's rows, in order, as int64.
absl::StatusOr<Buffer> AllExtents(const ResolvedView& view, int field);

// Rows that have shapes, and no values. `extents` has what AllExtents gave for
// each field, and is checked.
absl::StatusOr<ResolvedView> Outline(int64_t rows, const Schema& schema,
                                     std::span<const Buffer> extents);

// A view with no positions, through which the part's rows can be read by the
// ids that they have in a join where `first_id` rows come before them. No other
// id may be read, and a row must pass its source's Check first.
absl::StatusOr<ResolvedView> Renumbered(
    const std::shared_ptr<const ResolvedView>& part, int64_t first_id);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_OUTLINE_H_
