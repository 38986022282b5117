// The C++ type behind each dtype, for code that loops over elements.

#ifndef JAGFEED_CORE_TENSOR_ELEMENT_H_
#define JAGFEED_CORE_TENSOR_ELEMENT_H_

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>

#include "jagfeed/core/base/host_device.h"
#include "jagfeed/core/tensor/dtype.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace jagfeed {

// A byte that should be 0 or 1. Unlike `bool`, it may be read when it is not.
enum class Bool : uint8_t {};

#ifdef __CUDACC__
using Float16 = __half;
#else
using Float16 = _Float16;
#endif

// The upper half of a float32. Conversions round to nearest, ties to even.
class Bfloat16 {
 public:
  Bfloat16() = default;

  JAGFEED_HOST_DEVICE explicit Bfloat16(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
    constexpr uint16_t kNan = 0x7fc0;
    bits_ = std::isnan(value) ? kNan : static_cast<uint16_t>(rounded >> 16);
  }

  JAGFEED_HOST_DEVICE explicit Bfloat16(double value)
      : Bfloat16(RoundToOdd(value)) {}

  JAGFEED_HOST_DEVICE explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits_} << 16);
  }

 private:
  // Narrows so that a second rounding gives what a single one would have.
  JAGFEED_HOST_DEVICE static float RoundToOdd(double value) {
    const auto nearest = static_cast<float>(value);
    auto bits = std::bit_cast<uint32_t>(nearest);
    if (std::abs(nearest) > std::abs(value)) --bits;
    return std::bit_cast<float>(nearest == value ? bits : bits | 1);
  }

  uint16_t bits_;
};

template <typename T>
concept HalfFloat = std::same_as<T, Float16> || std::same_as<T, Bfloat16>;

// The element as a built-in number of the same value.
template <typename T>
JAGFEED_HOST_DEVICE auto AsNumber(T element) {
  if constexpr (HalfFloat<T>) {
    return static_cast<float>(element);
  } else if constexpr (std::same_as<T, Bool>) {
    return static_cast<uint8_t>(element);
  } else {
    return element;
  }
}

// Calls `visitor` with a zero of the dtype's element type.
JAGFEED_HOST_DEVICE decltype(auto) VisitElement(DType dtype, auto visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): each passes another type.
  switch (dtype) {
    case DType::kBool: return visitor(Bool{});
    case DType::kInt8: return visitor(int8_t{});
    case DType::kInt16: return visitor(int16_t{});
    case DType::kInt32: return visitor(int32_t{});
    case DType::kInt64: return visitor(int64_t{});
    case DType::kUint8: return visitor(uint8_t{});
    case DType::kUint16: return visitor(uint16_t{});
    case DType::kUint32: return visitor(uint32_t{});
    case DType::kUint64: return visitor(uint64_t{});
    case DType::kFloat16: return visitor(Float16{});
    case DType::kBfloat16: return visitor(Bfloat16{});
    case DType::kFloat32: return visitor(float{});
    case DType::kFloat64: return visitor(double{});
  }
  // NOLINTEND(bugprone-branch-clone)
  __builtin_unreachable();
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_ELEMENT_H_
