// Element-by-element changes to a field's values.

#ifndef JAGFEED_CORE_TENSOR_CONVERSION_H_
#define JAGFEED_CORE_TENSOR_CONVERSION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "jagfeed/core/tensor/cast.h"
#include "jagfeed/core/tensor/value_sink.h"

namespace jagfeed {

// Keeps the dtype. On floats it rounds as NumPy does; on integers it is exact,
// and a result that does not fit is an error.
struct Arithmetic {
  enum class Kind : uint8_t {
    kMultiply,
    kAdd,
    kSubtract,
    kSubtractFrom,
    kDivide
  };
  friend bool operator==(const Arithmetic&, const Arithmetic&) = default;

  Kind kind;
  Scalar operand;
};

// A checked cast to that dtype, or arithmetic.
using ValueStep = std::variant<DType, Arithmetic>;

// Arithmetic, prepared for one dtype.
struct Formula {
  Arithmetic::Kind kind = Arithmetic::Kind::kAdd;
  double operand = 0;
  // On integers it is x * factor + term, wrapping around, and the result is
  // exact if x is in [lowest, highest].
  uint64_t factor = 1;
  uint64_t term = 0;
  uint64_t lowest = 0;
  uint64_t highest = 0;
};

// A step, ready to run: a cast if the dtypes differ, and else the formula.
struct ElementStep {
  DType from;
  DType to;
  Formula formula = {};
};

// A sequence of steps, from one dtype.
class Conversion {
 public:
  explicit Conversion(DType input) : input_(input), output_(input) {}

  absl::Status Add(ValueStep step);

  DType input() const { return input_; }
  DType output() const { return output_; }
  std::span<const ValueStep> steps() const { return steps_; }
  std::span<const ElementStep> element_steps() const { return element_steps_; }
  bool empty() const { return steps_.empty(); }
  // Whether some value could make it an error.
  bool may_fail() const { return may_fail_; }
  // Whether every value comes out equal.
  bool lossless() const { return lossless_; }

  friend bool operator==(const Conversion& a, const Conversion& b) {
    return a.input_ == b.input_ && a.steps_ == b.steps_;
  }

 private:
  DType input_;
  DType output_;
  std::vector<ValueStep> steps_;
  std::vector<ElementStep> element_steps_;
  bool may_fail_ = false;
  bool lossless_ = true;
};

// Converts values on their way to another sink, in blocks that stay in cache.
class ConvertingSink final : public ValueSink {
 public:
  // The arguments must outlive this.
  ConvertingSink(const Conversion& conversion, ValueSink& next);

  void Write(Bytes run) override;

  // Passes on the last block, and returns the first error.
  absl::Status Finish();
  // After an error: how many elements came before the one at fault.
  int64_t misfit() const { return converted_; }

 private:
  absl::Status ConvertBlock();

  const Conversion& conversion_;
  ValueSink& next_;
  const int64_t block_bytes_;  // Of input.
  // Two blocks, between which the steps alternate.
  const std::unique_ptr<std::byte[]> scratch_;
  int64_t used_ = 0;
  int64_t converted_ = 0;
  absl::Status status_;
};

// Calls write(a sink whose values reach `sink` converted).
absl::Status WriteConverted(const Conversion& conversion, ValueSink& sink,
                            absl::FunctionRef<absl::Status(ValueSink&)> write);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_CONVERSION_H_
