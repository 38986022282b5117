#ifndef JAGFEED_CORE_PLAN_GROUPING_H_
#define JAGFEED_CORE_PLAN_GROUPING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/rules.h"

namespace jagfeed {

// A row, as planning sees it.
struct Item {
  uint32_t position;  // In the view.
  uint32_t length;
};

// A run of items.
struct Group {
  std::span<const Item> In(std::span<const Item> items) const {
    return items.subspan(first, size);
  }

  uint32_t first;
  uint32_t size;
};

// An epoch's order, in groups that each fit the rules. Saved cursors rely on
// it: a change needs a new kPlanVersion.
struct Grouping {
  // Precondition: the view has at most kMaxPlannedRows rows.
  static absl::StatusOr<Grouping> Create(const ResolvedView& view,
                                         const Rules& rules,
                                         const Cursor& epoch);

  Buffer items;
  std::vector<Group> groups;  // In the epoch's order.
};

// Sorts by length, and keeps the order of equal lengths.
void SortByLength(std::span<Item> items);

// Reorders the items into groups that are as full as it can make them, and
// returns those, the one with the leftovers last.
std::vector<Group> FillByBestFit(std::span<Item> items, const Rules& rules);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_GROUPING_H_
