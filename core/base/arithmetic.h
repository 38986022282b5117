// Arithmetic on sizes, which are never negative.

#ifndef JAGFEED_CORE_BASE_ARITHMETIC_H_
#define JAGFEED_CORE_BASE_ARITHMETIC_H_

#include <cstdint>
#include <limits>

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

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_ARITHMETIC_H_
