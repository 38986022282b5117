#include "jagfeed/core/tensor/cast.h"

#include <array>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>

#include "jagfeed/core/base/bytes.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/tensor/element.h"

namespace jagfeed {
namespace {

// Each Convert returns whether the value fits. They avoid branches, so that
// the loop around them vectorises.

template <std::integral From, std::integral To>
bool Convert(From from, To& to) {
  to = static_cast<To>(from);  // NOLINT(bugprone-signed-char-misuse)
  return std::in_range<To>(from);
}

template <std::floating_point From, std::integral To>
bool Convert(From from, To& to) {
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
bool Convert(From from, To& to) {
  if constexpr (std::floating_point<From>) {
    to = static_cast<To>(from);
    return !std::isinf(AsNumber(to)) | std::isinf(from);
  } else {
    // Whatever a half float holds exactly passes through float unchanged.
    const auto wide = static_cast<decltype(AsNumber(to))>(from);
    to = static_cast<To>(wide);
    if constexpr (!HalfFloat<To> && sizeof(From) < sizeof(To)) return true;
    From back;
    return Convert(AsNumber(to), back) & (back == from);
  }
}

template <typename From>
bool Convert(From from, Bool& to) {
  to = static_cast<Bool>(from == 1);
  return (from == 0) | (from == 1);
}

template <typename From, typename To>
JAGFEED_VECTORIZED bool ConvertAll(const std::byte* __restrict input,
                                   int64_t count,
                                   std::byte* __restrict output) {
  unsigned misfits = 0;
  for (int64_t i = 0; i < count; ++i) {
    auto from = AsNumber(Load<From>(input + i * sizeof(From)));
    // NumPy takes any byte but zero as true.
    if constexpr (std::same_as<From, Bool>) from = from != 0;
    To to;
    misfits |= !Convert(from, to);
    std::memcpy(output + i * sizeof(To), &to, sizeof to);
  }
  return misfits == 0;
}

using Converter = bool (*)(const std::byte*, int64_t, std::byte*);

Converter FindConverter(DType from, DType to) {
  return VisitElement(from, [to]<typename From>(From) {
    return VisitElement(
        to, []<typename To>(To) -> Converter { return ConvertAll<From, To>; });
  });
}

}  // namespace

Scalar LoadScalar(DType dtype, const std::byte* element) {
  return VisitElement(dtype, [element]<typename T>(T) -> Scalar {
    const auto number = AsNumber(Load<T>(element));
    if constexpr (std::floating_point<decltype(number)>) {
      return double{number};
    } else if constexpr (std::same_as<T, uint64_t>) {
      return number;
    } else {
      return int64_t{number};
    }
  });
}

absl::Status StoreScalar(Scalar value, DType dtype, std::byte* element) {
  return std::visit(
      [&](auto number) {
        return Cast(DTypeOf(value), reinterpret_cast<const std::byte*>(&number),
                    1, dtype, element);
      },
      value);
}

absl::StatusOr<Scalar> Fit(Scalar value, DType dtype) {
  std::array<std::byte, sizeof(uint64_t)> element;
  JAGFEED_RETURN_IF_ERROR(StoreScalar(value, dtype, element.data()));
  return LoadScalar(dtype, element.data());
}

DType DTypeOf(Scalar value) {
  constexpr std::array kDTypes = {DType::kInt64, DType::kUint64,
                                  DType::kFloat64};
  return kDTypes[value.index()];
}

std::string ToString(Scalar value) {
  return std::visit(
      [](auto number) {
        std::array<char, 32> text;
        return std::string(text.data(),
                           std::to_chars(text.begin(), text.end(), number).ptr);
      },
      value);
}

absl::Status Cast(DType from, const std::byte* input, int64_t count, DType to,
                  std::byte* output, int64_t* misfit) {
  if (count == 0) return absl::OkStatus();
  if (from == to && from != DType::kBool) {
    std::memcpy(output, input, count * SizeOf(to));
    return absl::OkStatus();
  }
  const Converter convert = FindConverter(from, to);
  if (convert(input, count, output)) return absl::OkStatus();
  int64_t index = 0;
  while (index + 1 < count &&
         convert(input + index * SizeOf(from), 1, output)) {
    ++index;
  }
  if (misfit != nullptr) *misfit = index;
  return InvalidArgument(
      "value ", ToString(LoadScalar(from, input + index * SizeOf(from))),
      " does not fit ", NameOf(to));
}

}  // namespace jagfeed
