// Casts and arithmetic on one element. The CPU's loops and the CUDA kernel are
// both made from these, and neither contracts floats, so they agree to the bit.

#ifndef JAGFEED_CORE_TENSOR_ELEMENT_MATH_H_
#define JAGFEED_CORE_TENSOR_ELEMENT_MATH_H_

#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "jagfeed/core/base/host_device.h"
#include "jagfeed/core/tensor/conversion.h"
#include "jagfeed/core/tensor/element.h"

namespace jagfeed {

// Rounds to the nearest T. Processors differ in which bits of a NaN they pass
// on, so every NaN comes out as the same one.
template <typename T>
JAGFEED_HOST_DEVICE T Round(std::floating_point auto number) {
  if constexpr (std::floating_point<T>) {
    return std::isnan(number) ? std::numeric_limits<T>::quiet_NaN()
                              : static_cast<T>(number);
  } else if constexpr (std::same_as<T, Float16>) {
    const uint16_t nan = 0x7e00;
    auto rounded = static_cast<T>(number);
    if (std::isnan(number))
      std::memcpy(static_cast<void*>(&rounded), &nan, sizeof nan);
    return rounded;
  } else {
    return T(number);
  }
}

// Each Convert returns whether the value fits. They avoid branches, so that
// the loop around them vectorises.

template <std::integral From, std::integral To>
JAGFEED_HOST_DEVICE bool Convert(From from, To& to) {
  to = static_cast<To>(from);  // NOLINT(bugprone-signed-char-misuse)
  return std::in_range<To>(from);
}

template <std::floating_point From, std::integral To>
JAGFEED_HOST_DEVICE bool Convert(From from, To& to) {
  using Limits = std::numeric_limits<To>;
  // Powers of two, and so exact; the largest value itself may not be.
  constexpr auto kLowest = static_cast<From>(Limits::min());
  constexpr auto kPastHighest =
      static_cast<From>(To{1} << (Limits::digits - 1)) * 2;
  const bool in_range = (from >= kLowest) & (from < kPastHighest);
  to = static_cast<To>(in_range ? from : 0);
  return static_cast<From>(to) == from;
}

template <typename From, typename To>
  requires std::floating_point<To> || HalfFloat<To>
JAGFEED_HOST_DEVICE bool Convert(From from, To& to) {
  if constexpr (std::floating_point<From>) {
    to = Round<To>(from);
    return !std::isinf(AsNumber(to)) | std::isinf(from);
  } else {
    // Whatever a half float holds exactly passes through float unchanged.
    const auto wide = static_cast<decltype(AsNumber(to))>(from);
    to = static_cast<To>(wide);
    if constexpr (!HalfFloat<To> && sizeof(From) < sizeof(To)) return true;
    From back;
    const bool returns = Convert(AsNumber(to), back);
    return returns & (back == from);
  }
}

template <typename From>
JAGFEED_HOST_DEVICE bool Convert(From from, Bool& to) {
  to = static_cast<Bool>(from == 1);
  return (from == 0) | (from == 1);
}

// Returns whether the value fits.
template <typename From, typename To>
JAGFEED_HOST_DEVICE bool CastElement(From from, To& to) {
  auto number = AsNumber(from);
  // NumPy takes any byte but zero as true.
  if constexpr (std::same_as<From, Bool>) number = number != 0;
  return Convert(number, to);
}

// Returns use(compute), where compute(T x, T& result) applies the formula and
// returns whether the result fits. So a loop can choose its formula just once.
template <typename T>
JAGFEED_HOST_DEVICE bool WithFormula(const Formula& formula, auto use) {
  if constexpr (std::integral<T>) {
    return use([factor = formula.factor, term = formula.term,
                lowest = static_cast<T>(formula.lowest),
                highest = static_cast<T>(formula.highest)](T x, T& result) {
      result = static_cast<T>(static_cast<uint64_t>(x) * factor + term);
      return (x >= lowest) & (x <= highest);
    });
  } else if constexpr (std::same_as<T, Bool>) {
    return false;
  } else {
    using Number = decltype(AsNumber(T()));
    const auto y = static_cast<Number>(formula.operand);
    const auto with = [use](auto apply) {
      return use([apply](T x, T& result) {
        result = Round<T>(apply(AsNumber(x)));
        return true;
      });
    };
    using Kind = Arithmetic::Kind;
    switch (formula.kind) {
      case Kind::kMultiply: return with([y](Number x) { return x * y; });
      case Kind::kAdd: return with([y](Number x) { return x + y; });
      case Kind::kSubtract: return with([y](Number x) { return x - y; });
      case Kind::kSubtractFrom: return with([y](Number x) { return y - x; });
      default: return with([y](Number x) { return x / y; });
    }
  }
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_ELEMENT_MATH_H_
