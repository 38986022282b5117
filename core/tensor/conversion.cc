#include "jagfeed/core/tensor/conversion.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/tensor/element.h"

namespace jagfeed {
namespace {

using Kind = Arithmetic::Kind;

constexpr int64_t kBlockElements = 1024;
constexpr int64_t kBlockBytes = kBlockElements * sizeof(double);

// The bits of an integer, or of a float's significand.
int Digits(DType dtype) {
  if (dtype == DType::kBool) return 1;
  if (dtype == DType::kFloat16) return 11;
  if (dtype == DType::kBfloat16) return 8;
  return VisitElement(
      dtype, []<typename T>(T) { return std::numeric_limits<T>::digits; });
}

bool HoldsEveryValue(DType from, DType to) {
  if (KindOf(from) == DTypeKind::kFloat) {
    return KindOf(to) == DTypeKind::kFloat && SizeOf(to) > SizeOf(from);
  }
  const bool loses_sign =
      KindOf(from) == DTypeKind::kSigned && KindOf(to) == DTypeKind::kUnsigned;
  return !loses_sign && Digits(to) >= Digits(from);
}

// Makes the operand a double for a float dtype, and an integer for the others.
absl::Status Normalize(Arithmetic& step, DType dtype) {
  if (dtype == DType::kBool) {
    return InvalidArgument("bool values need a cast before arithmetic");
  }
  if (KindOf(dtype) == DTypeKind::kFloat) {
    const double real = std::visit(
        [](auto number) { return static_cast<double>(number); }, step.operand);
    JAGFEED_ASSIGN_OR_RETURN(step.operand, Fit(real, dtype));
    return absl::OkStatus();
  }
  if (step.kind == Kind::kDivide ||
      std::holds_alternative<double>(step.operand)) {
    return InvalidArgument("cast ", NameOf(dtype),
                           " values to a float dtype before dividing them, or "
                           "combining them with a float");
  }
  return absl::OkStatus();
}

template <typename T>
JAGFEED_VECTORIZED void ApplyToFloats(Kind kind, double operand,
                                      const T* __restrict in, int64_t count,
                                      T* __restrict out) {
  const auto y = static_cast<decltype(AsNumber(T()))>(operand);
  const auto each = [&](auto apply) {
    for (int64_t i = 0; i < count; ++i) out[i] = T(apply(AsNumber(in[i])));
  };
  if (kind == Kind::kMultiply) each([y](auto x) { return x * y; });
  if (kind == Kind::kAdd) each([y](auto x) { return x + y; });
  if (kind == Kind::kSubtract) each([y](auto x) { return x - y; });
  if (kind == Kind::kSubtractFrom) each([y](auto x) { return y - x; });
  if (kind == Kind::kDivide) each([y](auto x) { return x / y; });
}

// Returns how many elements came before the first that overflows.
template <typename T>
int64_t ApplyToIntegers(Kind kind, auto y, const T* in, int64_t count, T* out) {
  const auto until = [&](auto overflows) {
    int64_t i = 0;
    while (i < count && !overflows(in[i], &out[i])) ++i;
    return i;
  };
  switch (kind) {
    case Kind::kMultiply:
      return until([y](T x, T* z) { return __builtin_mul_overflow(x, y, z); });
    case Kind::kSubtract:
      return until([y](T x, T* z) { return __builtin_sub_overflow(x, y, z); });
    case Kind::kSubtractFrom:
      return until([y](T x, T* z) { return __builtin_sub_overflow(y, x, z); });
    default:
      return until([y](T x, T* z) { return __builtin_add_overflow(x, y, z); });
  }
}

absl::Status Apply(const Arithmetic& step, DType dtype, const std::byte* input,
                   int64_t count, std::byte* output, int64_t* misfit) {
  *misfit = VisitElement(dtype, [&]<typename T>(T) {
    const auto* in = reinterpret_cast<const T*>(input);
    auto* out = reinterpret_cast<T*>(output);
    if constexpr (std::integral<T>) {
      const auto* large = std::get_if<uint64_t>(&step.operand);
      return large ? ApplyToIntegers(step.kind, *large, in, count, out)
                   : ApplyToIntegers(step.kind, std::get<int64_t>(step.operand),
                                     in, count, out);
    } else if constexpr (!std::same_as<T, Bool>) {
      ApplyToFloats(step.kind, std::get<double>(step.operand), in, count, out);
    }
    return count;
  });
  if (*misfit == count) return absl::OkStatus();
  std::string left =
      ToString(LoadScalar(dtype, input + *misfit * SizeOf(dtype)));
  std::string right = ToString(step.operand);
  if (step.kind == Kind::kSubtractFrom) std::swap(left, right);
  constexpr std::array kSigns = {" * ", " + ", " - ", " - "};
  return InvalidArgument("value ", left, kSigns[static_cast<size_t>(step.kind)],
                         right, " does not fit ", NameOf(dtype));
}

}  // namespace

absl::Status Conversion::Add(ValueStep step) {
  if (steps_.size() == kMaxExpressionDepth) {
    return InvalidArgument("a field may have ", kMaxExpressionDepth,
                           " casts and arithmetic steps in a row");
  }
  if (const DType* to = std::get_if<DType>(&step)) {
    if (*to == output_) return absl::OkStatus();
    if (!HoldsEveryValue(output_, *to)) {
      may_fail_ = true;
      lossless_ = false;
    }
    output_ = *to;
  } else {
    JAGFEED_RETURN_IF_ERROR(Normalize(std::get<Arithmetic>(step), output_));
    may_fail_ |= KindOf(output_) != DTypeKind::kFloat;
    lossless_ = false;
  }
  steps_.push_back(step);
  return absl::OkStatus();
}

ConvertingSink::ConvertingSink(const Conversion& conversion, ValueSink& next)
    : conversion_(conversion),
      next_(next),
      block_bytes_(kBlockElements * SizeOf(conversion.input())),
      scratch_(std::make_unique_for_overwrite<std::byte[]>(2 * kBlockBytes)) {}

void ConvertingSink::Write(Bytes run) {
  while (!run.empty() && status_.ok()) {
    const int64_t size = std::min(std::ssize(run), block_bytes_ - used_);
    std::memcpy(scratch_.get() + used_, run.data(), size);
    run = run.subspan(size);
    used_ += size;
    if (used_ == block_bytes_) status_ = ConvertBlock();
  }
}

absl::Status ConvertingSink::Finish() {
  if (status_.ok()) status_ = ConvertBlock();
  return status_;
}

absl::Status ConvertingSink::ConvertBlock() {
  DType dtype = conversion_.input();
  const int64_t count = std::exchange(used_, 0) / SizeOf(dtype);
  std::byte* in = scratch_.get();
  std::byte* out = in + kBlockBytes;
  for (const ValueStep& step : conversion_.steps()) {
    const DType* to = std::get_if<DType>(&step);
    int64_t misfit = 0;
    if (absl::Status status = to ? Cast(dtype, in, count, *to, out, &misfit)
                                 : Apply(std::get<Arithmetic>(step), dtype, in,
                                         count, out, &misfit);
        !status.ok()) {
      converted_ += misfit;
      return status;
    }
    if (to) dtype = *to;
    std::swap(in, out);
  }
  converted_ += count;
  next_.Write(Bytes(in, count * SizeOf(dtype)));
  return absl::OkStatus();
}

}  // namespace jagfeed
