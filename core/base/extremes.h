#ifndef JAGFEED_CORE_BASE_EXTREMES_H_
#define JAGFEED_CORE_BASE_EXTREMES_H_

#include <cstdint>
#include <span>

namespace jagfeed {

struct Extremes {
  int64_t least;
  int64_t most;
};

// Of the values and 0. Unlike std::ranges::minmax, it has no branches to
// mispredict.
Extremes ExtremesOf(std::span<const int64_t> values);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_EXTREMES_H_
