#include "jagfeed/core/plan/cursor.h"

#include <algorithm>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {

int64_t DataId::TotalRows() const {
  int64_t total = 0;
  for (const int64_t rows : snapshot_rows)
    total = SaturatingAdd(total, std::max<int64_t>(rows, 0));
  return total;
}

uint64_t Cursor::Key() const {
  // The seed is mixed first, so that seeds and epochs do not trade off.
  return shuffle ? Mix(Mix(seed, 0), epoch) : 0;
}

absl::Status CheckResumable(const Cursor& saved, const Cursor& current,
                            int64_t rows) {
  if (saved.plan_version != current.plan_version) {
    return FailedPrecondition("the cursor is for plan version ",
                              saved.plan_version, ", not ",
                              current.plan_version);
  }
  if (saved.data.fingerprint != current.data.fingerprint) {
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
  if (saved.order_options != current.order_options) {
    const auto describe = [](const std::string& options) {
      return options.empty() ? "neither bucketing nor best fit"
                             : Quoted(options);
    };
    return FailedPrecondition(
        "the cursor's order was fixed by ", describe(saved.order_options),
        ", and this one's by ", describe(current.order_options));
  }
  if (saved.position < 0 || saved.position > rows) {
    return InvalidArgument("the cursor's position ", saved.position,
                           " is outside an epoch of ", rows, " rows");
  }
  if ((saved.world_size > 0) != (current.world_size > 0) ||
      saved.world_size > kMaxWorldSize) {
    return InvalidArgument("the cursor has a world_size of ", saved.world_size);
  }
  return absl::OkStatus();
}

}  // namespace jagfeed
