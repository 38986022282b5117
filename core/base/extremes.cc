#include "jagfeed/core/base/extremes.h"

#include <algorithm>

#include "jagfeed/core/base/vectorized.h"

namespace jagfeed {

JAGFEED_VECTORIZED Extremes ExtremesOf(std::span<const int64_t> values) {
  int64_t least = 0;
  int64_t most = 0;
  for (const int64_t value : values) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  return {least, most};
}

}  // namespace jagfeed
