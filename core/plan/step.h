#ifndef JAGFEED_CORE_PLAN_STEP_H_
#define JAGFEED_CORE_PLAN_STEP_H_

#include <cstdint>
#include <vector>

namespace jagfeed {

// One rank's share of a training step: the rows of one batch.
struct Step {
  std::vector<int64_t> row_ids;
  // Totals over all ranks.
  int64_t step_rows = 0;
  int64_t step_tokens = 0;
  // The cursor's position once the step is taken.
  int64_t end = 0;
  // In the packed layout, the batch has this many packs even if fewer would do.
  int64_t least_packs = 0;
};

// A sequence of steps. Not thread-safe.
class StepSource {
 public:
  virtual ~StepSource() = default;

  // Overwrites `step`, reusing its memory. False at the end.
  virtual bool Next(Step& step) = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_STEP_H_
