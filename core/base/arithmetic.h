// Arithmetic on sizes, which are never negative.

#ifndef JAGFEED_CORE_BASE_ARITHMETIC_H_
#define JAGFEED_CORE_BASE_ARITHMETIC_H_

#include <cstdint>
#include <limits>
#include <span>

namespace jagfeed {

// Saturating operations stop here, which is past every limit, so one
// comparison at the end of a calculation also catches its overflow.
inline constexpr int64_t kSaturated = std::numeric_limits<int64_t>::max();

constexpr int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kSaturated : sum;
}

constexpr int64_t SaturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kSaturated : product;
}

constexpr int64_t CeilDivide(int64_t size, int64_t divisor) {
  return size / divisor + (size % divisor != 0 ? 1 : 0);
}

constexpr int64_t RoundUp(int64_t size, int64_t multiple) {
  return SaturatingMultiply(CeilDivide(size, multiple), multiple);
}

// The last place in `sorted` whose value is at most `value`, which the first's
// must be. Unlike std::upper_bound, it has no branches to mispredict.
constexpr int64_t LastNotAbove(std::span<const int64_t> sorted, int64_t value) {
  int64_t place = 0;
  for (int64_t left = std::ssize(sorted); left > 1; left -= left / 2) {
    place += sorted[place + left / 2] <= value ? left / 2 : 0;
  }
  return place;
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_ARITHMETIC_H_
