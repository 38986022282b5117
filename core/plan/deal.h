#ifndef JAGFEED_CORE_PLAN_DEAL_H_
#define JAGFEED_CORE_PLAN_DEAL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "jagfeed/core/plan/grouping.h"
#include "jagfeed/core/plan/rules.h"

namespace jagfeed {

// Shares the groups of one step among the ranks, so that none is left empty if
// there are rows enough and, where the rules allow, all carry equal work.
class Dealer {
 public:
  using Run = std::span<const Item>;

  // One rank's batch: these runs, end to end.
  struct Hand {
    std::vector<Run> runs;
    int64_t tokens = 0;
  };

  explicit Dealer(const Rules& rules)
      : rules_(rules), hands_(rules.options.world_size) {}

  // The result lasts until the next call.
  std::span<const Hand> Deal(std::vector<Run>& groups);

 private:
  void SplitUntilEnough(std::vector<Run>& groups) const;
  // Deals the runs afresh, up to `most` to a hand, if that lightens the
  // heaviest.
  void Rebalance(std::span<const Run> runs, int64_t most);

  const Rules& rules_;
  std::vector<Hand> hands_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_DEAL_H_
