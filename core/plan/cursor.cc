#include "jagfeed/core/plan/cursor.h"

#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::Status CheckSameOrder(const Cursor& saved, const Cursor& current) {
  if (saved.plan_version != current.plan_version) {
    return FailedPrecondition("the cursor is for plan version ",
                              saved.plan_version, ", not ",
                              current.plan_version);
  }
  if (saved.data != current.data) {
    return FailedPrecondition(
        "the cursor is for other data: the rows, or the operations on them, "
        "differ");
  }
  if (saved.shuffle != current.shuffle) {
    return FailedPrecondition("the cursor was saved with shuffle ",
                              saved.shuffle ? "on" : "off");
  }
  if (saved.shuffle && saved.seed != current.seed) {
    return FailedPrecondition("the cursor was saved with seed ", saved.seed,
                              ", not ", current.seed);
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
