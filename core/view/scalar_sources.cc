// Sources with one number for each row: the parts of a filter.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/vectorized.h"
#include "jagfeed/core/tensor/element.h"
#include "jagfeed/core/view/sources.h"

namespace jagfeed {
namespace {

// Holds every value of every dtype.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

using Flags = std::vector<uint8_t>;

class ScalarSource : public FieldSource {
 public:
  void Measure(RowIds /*rows*/, std::span<int64_t> /*extents*/) const final {}

  absl::Status ReadWindows(RowIds rows, Windows /*windows*/,
                           ValueSink& sink) const final {
    return Read(rows, sink);
  }
  absl::Status Read(RowIds rows, ValueSink& sink) const override = 0;

 protected:
  ScalarSource(DType dtype, std::vector<SourcePtr> inputs)
      : FieldSource(dtype, {}, std::move(inputs)) {}
};

class Constant final : public ScalarSource {
 public:
  explicit Constant(Scalar value)
      : ScalarSource(DTypeOf(value), {}), value_(value) {}

  Scalar value() const { return value_; }

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    std::visit(
        [&](auto number) {
          sink.Write(AsBytes(std::vector(rows.size(), number)));
        },
        value_);
    return absl::OkStatus();
  }

 private:
  const Scalar value_;
};

class Identity final : public ScalarSource {
 public:
  Identity() : ScalarSource(DType::kInt64, {}) {}

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    sink.Write(AsBytes(rows));
    return absl::OkStatus();
  }
};

class Measured final : public ScalarSource {
 public:
  explicit Measured(SourcePtr input)
      : ScalarSource(DType::kInt64, {std::move(input)}) {}

  bool is_random() const override { return false; }
  std::vector<int64_t> Values(RowIds rows) const {
    return input().Lengths(rows);
  }

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    sink.Write(AsBytes(Values(rows)));
    return absl::OkStatus();
  }
};

// The source's numbers, as a type that holds them exactly.
template <typename Number>
absl::StatusOr<std::vector<Number>> ReadAs(const FieldSource& source,
                                           RowIds rows) {
  if constexpr (std::same_as<Number, int64_t>) {
    // The commonest filter of all is spared a copy.
    if (const auto* measured = dynamic_cast<const Measured*>(&source)) {
      return measured->Values(rows);
    }
  }
  return VisitElement(
      source.dtype(),
      [&]<typename T>(T) -> absl::StatusOr<std::vector<Number>> {
        using Raw = std::conditional_t<std::same_as<T, Bool>, uint8_t, T>;
        std::vector<Raw> raw(rows.size());
        CopyingSink sink(std::as_writable_bytes(std::span(raw)));
        JAGFEED_RETURN_IF_ERROR(source.Read(rows, sink));
        if constexpr (std::same_as<Raw, Number>) {
          return raw;
        } else {
          std::vector<Number> numbers(raw.size());
          std::ranges::transform(raw, numbers.begin(), AsNumber<Raw>);
          return numbers;
        }
      });
}

// `right` has a number for each of `left`, or one for all.
template <typename Number>
JAGFEED_VECTORIZED void CompareAll(Comparison comparison,
                                   std::span<const Number> left,
                                   std::span<const Number> right,
                                   uint8_t* __restrict out) {
  const auto each = [&](auto holds) {
    if (right.size() == 1) {
      const Number only = right[0];
      for (size_t i = 0; i < left.size(); ++i) out[i] = holds(left[i], only);
    } else {
      for (size_t i = 0; i < left.size(); ++i)
        out[i] = holds(left[i], right[i]);
    }
  };
  switch (comparison) {
    case Comparison::kEqual: return each(std::equal_to());
    case Comparison::kNotEqual: return each(std::not_equal_to());
    case Comparison::kLess: return each(std::less());
    case Comparison::kLessOrEqual: return each(std::less_equal());
    case Comparison::kGreater: return each(std::greater());
    case Comparison::kGreaterOrEqual: return each(std::greater_equal());
  }
}

template <typename Number>
class Compared final : public ScalarSource {
 public:
  Compared(Comparison comparison, SourcePtr left, SourcePtr right)
      : ScalarSource(DType::kBool, {std::move(left), std::move(right)}),
        comparison_(comparison) {}

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    JAGFEED_ASSIGN_OR_RETURN(const auto left, ReadAs<Number>(input(0), rows));
    const bool constant = dynamic_cast<const Constant*>(&input(1)) != nullptr;
    if (constant && !rows.empty()) rows = rows.first(1);
    JAGFEED_ASSIGN_OR_RETURN(const auto right, ReadAs<Number>(input(1), rows));
    Flags flags(left.size());
    CompareAll<Number>(comparison_, left, right, flags.data());
    sink.Write(AsBytes(flags));
    return absl::OkStatus();
  }

 private:
  const Comparison comparison_;
};

template <typename Number>
class Membership final : public ScalarSource {
 public:
  Membership(SourcePtr input, std::span<const Scalar> values)
      : ScalarSource(DType::kBool, {std::move(input)}) {
    for (const Scalar value : values) {
      // What does not fit the dtype, or is NaN, equals none of its values.
      const absl::StatusOr<Scalar> fitted = Fit(value, this->input().dtype());
      if (!fitted.ok()) continue;
      const Number number = std::visit(
          [](auto held) { return static_cast<Number>(held); }, *fitted);
      if (!std::isnan(number)) sorted_.push_back(number);
    }
    std::ranges::sort(sorted_);
  }

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    JAGFEED_ASSIGN_OR_RETURN(const auto numbers, ReadAs<Number>(input(), rows));
    Flags flags(rows.size());
    std::ranges::transform(numbers, flags.begin(), [this](Number number) {
      const auto found = std::ranges::lower_bound(sorted_, number);
      return found != sorted_.end() && *found == number;
    });
    sink.Write(AsBytes(flags));
    return absl::OkStatus();
  }

 private:
  std::vector<Number> sorted_;
};

class Logical final : public ScalarSource {
 public:
  Logical(Logic logic, std::vector<SourcePtr> inputs)
      : ScalarSource(DType::kBool, std::move(inputs)), logic_(logic) {}

  absl::Status Check(RowIds rows) const override {
    return Evaluate(rows, /*check=*/true).status();
  }

  absl::Status Read(RowIds rows, ValueSink& sink) const override {
    JAGFEED_ASSIGN_OR_RETURN(const Flags flags,
                             Evaluate(rows, /*check=*/false));
    sink.Write(AsBytes(flags));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Flags> Evaluate(RowIds rows, bool check) const {
    // A false input decides an AND, and a true one an OR. NOT is a negated AND.
    const uint8_t undecided = logic_ == Logic::kOr ? 0 : 1;
    Flags flags(rows.size(), undecided);
    std::vector<int64_t> open(rows.size());
    std::vector<uint32_t> places(rows.size());
    for (const SourcePtr& input : inputs()) {
      size_t count = 0;
      for (size_t i = 0; i < rows.size(); ++i) {
        open[count] = rows[i];
        places[count] = i;
        count += flags[i] == undecided ? 1 : 0;
      }
      const RowIds asked = RowIds(open).first(count);
      if (check && input->needs_check()) {
        JAGFEED_RETURN_IF_ERROR(input->Check(asked));
      }
      JAGFEED_ASSIGN_OR_RETURN(const Flags answers,
                               ReadAs<uint8_t>(*input, asked));
      for (size_t i = 0; i < count; ++i) flags[places[i]] = answers[i];
    }
    if (logic_ == Logic::kNot) {
      for (uint8_t& flag : flags) flag ^= 1;
    }
    return flags;
  }

  const Logic logic_;
};

absl::Status CheckScalar(const FieldSource& source) {
  if (source.shape().rank() == 0) return absl::OkStatus();
  return InvalidArgument(
      "a condition needs one number for each row, not shape ",
      source.shape().ToString(), "; use its length, or one of its elements");
}

// Makes Source<Number>, with the fastest Number that holds both dtypes.
template <template <typename> typename Source>
SourcePtr MakeFor(DType a, DType b, const auto&... arguments) {
  const auto is_float = [](DType d) { return KindOf(d) == DTypeKind::kFloat; };
  if (is_float(a) && is_float(b)) {
    return std::make_shared<Source<double>>(arguments...);
  }
  if (is_float(a) || is_float(b) || a == DType::kUint64 ||
      b == DType::kUint64) {
    return std::make_shared<Source<Exact>>(arguments...);
  }
  return std::make_shared<Source<int64_t>>(arguments...);
}

// As in NumPy, a constant takes on the precision of the floats that it meets,
// so a float32 field can equal 0.1.
SourcePtr Beside(const FieldSource& other, SourcePtr source) {
  const auto* constant = dynamic_cast<const Constant*>(source.get());
  if (constant == nullptr || KindOf(other.dtype()) != DTypeKind::kFloat) {
    return source;
  }
  const double real =
      std::visit([](auto number) { return static_cast<double>(number); },
                 constant->value());
  return ConstantSource(Fit(real, other.dtype()).value_or(real));
}

}  // namespace

SourcePtr ConstantSource(Scalar value) {
  return std::make_shared<Constant>(value);
}

SourcePtr RowIdSource() { return std::make_shared<Identity>(); }

SourcePtr LengthSource(SourcePtr input) {
  return std::make_shared<Measured>(std::move(input));
}

absl::StatusOr<SourcePtr> ComparisonSource(Comparison comparison,
                                           SourcePtr left, SourcePtr right) {
  JAGFEED_RETURN_IF_ERROR(CheckScalar(*left));
  JAGFEED_RETURN_IF_ERROR(CheckScalar(*right));
  right = Beside(*left, right);
  left = Beside(*right, left);
  return MakeFor<Compared>(left->dtype(), right->dtype(), comparison, left,
                           right);
}

absl::StatusOr<SourcePtr> MembershipSource(const SourcePtr& input,
                                           std::span<const Scalar> values) {
  JAGFEED_RETURN_IF_ERROR(CheckScalar(*input));
  if (values.size() > kMaxIsInValues) {
    return InvalidArgument("isin takes up to ", kMaxIsInValues, " values, not ",
                           values.size());
  }
  return MakeFor<Membership>(input->dtype(), input->dtype(), input, values);
}

absl::StatusOr<SourcePtr> LogicSource(Logic logic,
                                      std::vector<SourcePtr> inputs) {
  for (const SourcePtr& input : inputs) {
    JAGFEED_RETURN_IF_ERROR(CheckCondition(*input));
  }
  return std::make_shared<Logical>(logic, std::move(inputs));
}

absl::Status CheckCondition(const FieldSource& source) {
  JAGFEED_RETURN_IF_ERROR(CheckScalar(source));
  if (source.dtype() == DType::kBool) return absl::OkStatus();
  return InvalidArgument("a condition must be bool, not ",
                         NameOf(source.dtype()),
                         "; put each comparison in parentheses");
}

}  // namespace jagfeed
