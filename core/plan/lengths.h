#ifndef JAGFEED_CORE_PLAN_LENGTHS_H_
#define JAGFEED_CORE_PLAN_LENGTHS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// Counts a view's tokens. A row has as many as the longest of its fields whose
// length varies or, if none does, the longest of all. Immutable.
class Lengths {
 public:
  // `view` must outlive this.
  explicit Lengths(const ResolvedView& view);

  int64_t Sum(std::span<const int64_t> row_ids) const;

 private:
  const ResolvedView& view_;
  std::vector<int> fields_;  // Those whose length varies.
  int64_t fixed_ = 0;        // The length if there are none.
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_LENGTHS_H_
