#ifndef JAGFEED_CORE_PLAN_PLAN_OPTIONS_H_
#define JAGFEED_CORE_PLAN_PLAN_OPTIONS_H_

#include <cstdint>

namespace jagfeed {

// Which rows go into which batch.
struct PlanOptions {
  int64_t batch_size = 0;  // Rows for each rank. Required.
  bool shuffle = false;    // A new order each epoch, fixed by the seed.
  uint64_t seed = 0;
  bool drop_last = false;  // Leave out a last step that is not full.
  int64_t rank = 0;
  int64_t world_size = 1;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_PLAN_OPTIONS_H_
