#include "jagfeed/core/tensor/conversion.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/tensor/element_math.h"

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

template <std::integral T>
Formula IntegerFormula(const Arithmetic& step) {
  using Wide = __int128_t;
  const Wide y = std::visit(
      [](auto number) { return static_cast<Wide>(number); }, step.operand);
  Wide factor = step.kind == Kind::kSubtractFrom ? -1 : 1;
  Wide term = step.kind == Kind::kSubtract ? -y : y;
  if (step.kind == Kind::kMultiply) factor = std::exchange(term, 0);

  // Dividing rounds toward 0, which is inward wherever it is not exact.
  Wide lowest = Wide{std::numeric_limits<T>::min()};
  Wide highest = std::numeric_limits<T>::max();
  if (factor != 0) {
    const auto [low, high] =
        std::minmax({(lowest - term) / factor, (highest - term) / factor});
    lowest = std::max(lowest, low);
    highest = std::min(highest, high);
  }
  const bool never = lowest > highest;
  return {.factor = static_cast<uint64_t>(factor),
          .term = static_cast<uint64_t>(term),
          .lowest = static_cast<uint64_t>(never ? 1 : lowest),
          .highest = static_cast<uint64_t>(never ? 0 : highest)};
}

Formula FormulaOf(const Arithmetic& step, DType dtype) {
  return VisitElement(dtype, [&]<typename T>(T) {
    if constexpr (std::integral<T>) {
      return IntegerFormula<T>(step);
    } else {
      return Formula{step.kind, std::get<double>(step.operand)};
    }
  });
}

// Returns whether every result fits.
template <typename T>
JAGFEED_VECTORIZED bool ComputeAll(auto compute, const T* __restrict in,
                                   int64_t count, T* __restrict out) {
  unsigned misfits = 0;
  for (int64_t i = 0; i < count; ++i) misfits |= !compute(in[i], out[i]);
  return misfits == 0;
}

absl::Status Apply(const Arithmetic& step, const ElementStep& prepared,
                   const std::byte* input, int64_t count, std::byte* output,
                   int64_t* misfit) {
  const DType dtype = prepared.from;
  const bool fit = VisitElement(dtype, [&]<typename T>(T) {
    const auto* in = reinterpret_cast<const T*>(input);
    auto* out = reinterpret_cast<T*>(output);
    return WithFormula<T>(prepared.formula, [&](auto compute) {
      if (ComputeAll(compute, in, count, out)) return true;
      for (*misfit = 0; compute(in[*misfit], *out);) ++*misfit;
      return false;
    });
  });
  if (fit) return absl::OkStatus();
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
    element_steps_.push_back({std::exchange(output_, *to), *to});
  } else {
    JAGFEED_RETURN_IF_ERROR(Normalize(std::get<Arithmetic>(step), output_));
    element_steps_.push_back(
        {output_, output_, FormulaOf(std::get<Arithmetic>(step), output_)});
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
  const int64_t count = std::exchange(used_, 0) / SizeOf(conversion_.input());
  std::byte* in = scratch_.get();
  std::byte* out = in + kBlockBytes;
  for (size_t i = 0; i < conversion_.steps().size(); ++i) {
    const ElementStep& step = conversion_.element_steps()[i];
    const auto* arithmetic = std::get_if<Arithmetic>(&conversion_.steps()[i]);
    int64_t misfit = 0;
    if (absl::Status status =
            arithmetic ? Apply(*arithmetic, step, in, count, out, &misfit)
                       : Cast(step.from, in, count, step.to, out, &misfit);
        !status.ok()) {
      converted_ += misfit;
      return status;
    }
    std::swap(in, out);
  }
  converted_ += count;
  next_.Write(Bytes(in, count * SizeOf(conversion_.output())));
  return absl::OkStatus();
}

absl::Status WriteConverted(const Conversion& conversion, ValueSink& sink,
                            absl::FunctionRef<absl::Status(ValueSink&)> write) {
  if (conversion.empty()) return write(sink);
  ConvertingSink converting(conversion, sink);
  JAGFEED_RETURN_IF_ERROR(write(converting));
  return converting.Finish();
}

}  // namespace jagfeed
