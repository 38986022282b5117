#ifndef JAGFEED_CORE_VIEW_EXPRESSION_H_
#define JAGFEED_CORE_VIEW_EXPRESSION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "jagfeed/core/tensor/conversion.h"
#include "jagfeed/core/tensor/subscript.h"

namespace jagfeed {

// The numbers of these two are those of their jagfeed.v1 namesakes.
enum class Comparison : uint8_t {
  kEqual = 1,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
};
enum class Logic : uint8_t { kAnd = 1, kOr, kNot };

// What the server computes from each row, for a filter or a transform. An
// immutable tree, cheap to copy. It is checked when a view is made from it.
//
//   (Length(Col("tokens")) <= 512) & (Col("label") != 2)
//   Col("tokens")[{Index::Range({}, 511)}].Append({2}).Cast(DType::kInt64)
class Expression {
 public:
  struct Column {
    std::string name;
  };
  struct RowId {};
  struct Length {};
  struct Affix {
    std::vector<Scalar> prefix;
    std::vector<Scalar> suffix;
  };
  struct Crop {
    std::vector<int64_t> sizes;
    uint64_t seed;
  };
  struct Membership {
    std::vector<Scalar> values;
  };
  using Operator =
      std::variant<Column, Scalar, RowId, Length, Subscript, ValueStep, Affix,
                   Crop, Comparison, Membership, Logic>;

  Expression(Operator op, std::vector<Expression> operands);

  // A constant.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Expression(Number value)  // NOLINT(google-explicit-constructor)
      : Expression(Scalar(value), {}) {}

  const Operator& op() const { return node_->op; }
  const std::vector<Expression>& operands() const { return node_->operands; }

  // An error if the tree is too deep or too large to send or to evaluate.
  absl::Status CheckSize() const;

  // Slices each row by its own shape.
  Expression operator[](Subscript subscript) const;
  // A value that does not fit is an error when its row is read.
  Expression Cast(DType dtype) const;
  // On the first axis.
  Expression Prepend(std::vector<Scalar> values) const;
  Expression Append(std::vector<Scalar> values) const;
  // These keep the dtype.
  Expression Compute(Arithmetic::Kind kind, Scalar operand) const;
  Expression Scale(Scalar factor) const {
    return Compute(Arithmetic::Kind::kMultiply, factor);
  }
  Expression Shift(Scalar offset) const {
    return Compute(Arithmetic::Kind::kAdd, offset);
  }
  // At most these sizes on the leading axes, at a place fixed by the seed, the
  // epoch and the row's id. Fields of one shape are cropped alike.
  Expression RandomCrop(std::vector<int64_t> sizes, uint64_t seed = 0) const;

  Expression Compare(Comparison comparison, const Expression& other) const;
  Expression IsIn(std::vector<Scalar> values) const;
  // The right side is evaluated only for rows that the left leaves undecided.
  Expression Combine(Logic logic, const Expression& other) const;
  Expression operator~() const { return {Logic::kNot, {*this}}; }

 private:
  struct Node {
    Operator op;
    std::vector<Expression> operands;
    int64_t depth = 1;
    int64_t size = 1;
  };

  std::shared_ptr<const Node> node_;
};

// A field of the view.
Expression Col(std::string name);
// Keeps track of where a chunk came from.
Expression RowId();
// The size of the first axis.
Expression Length(const Expression& of);

Expression operator==(const Expression& a, const Expression& b);
Expression operator!=(const Expression& a, const Expression& b);
Expression operator<(const Expression& a, const Expression& b);
Expression operator<=(const Expression& a, const Expression& b);
Expression operator>(const Expression& a, const Expression& b);
Expression operator>=(const Expression& a, const Expression& b);
Expression operator&(const Expression& a, const Expression& b);
Expression operator|(const Expression& a, const Expression& b);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_EXPRESSION_H_
