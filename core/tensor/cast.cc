#include "jagfeed/core/tensor/cast.h"

#include <array>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>

#include "jagfeed/core/base/bytes.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/tensor/element_math.h"

namespace jagfeed {
namespace {

template <typename From, typename To>
JAGFEED_VECTORIZED bool ConvertAll(const std::byte* __restrict input,
                                   int64_t count,
                                   std::byte* __restrict output) {
  unsigned misfits = 0;
  for (int64_t i = 0; i < count; ++i) {
    To to;
    misfits |= !CastElement(Load<From>(input + i * sizeof(From)), to);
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
