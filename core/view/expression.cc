#include "jagfeed/core/view/expression.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {

Expression::Expression(Operator op, std::vector<Expression> operands) {
  Node node = {std::move(op), std::move(operands)};
  for (const Expression& operand : node.operands) {
    node.depth = std::max(node.depth, operand.node_->depth + 1);
    node.size = SaturatingAdd(node.size, operand.node_->size);
  }
  node_ = std::make_shared<Node>(std::move(node));
}

absl::Status Expression::CheckSize() const {
  if (node_->depth <= kMaxExpressionDepth &&
      node_->size <= kMaxExpressionSize) {
    return absl::OkStatus();
  }
  return InvalidArgument("an expression may be ", kMaxExpressionDepth,
                         " deep, and have ", kMaxExpressionSize, " parts");
}

Expression Expression::operator[](Subscript subscript) const {
  return {std::move(subscript), {*this}};
}
Expression Expression::Cast(DType dtype) const {
  return {ValueStep(dtype), {*this}};
}
Expression Expression::Prepend(std::vector<Scalar> values) const {
  return {Affix{std::move(values), {}}, {*this}};
}
Expression Expression::Append(std::vector<Scalar> values) const {
  return {Affix{{}, std::move(values)}, {*this}};
}
Expression Expression::Compute(Arithmetic::Kind kind, Scalar operand) const {
  return {Arithmetic{kind, operand}, {*this}};
}
Expression Expression::RandomCrop(std::vector<int64_t> sizes,
                                  uint64_t seed) const {
  return {Crop{std::move(sizes), seed}, {*this}};
}
Expression Expression::Compare(Comparison comparison,
                               const Expression& other) const {
  return {comparison, {*this, other}};
}
Expression Expression::IsIn(std::vector<Scalar> values) const {
  return {Membership{std::move(values)}, {*this}};
}

Expression Expression::Combine(Logic logic, const Expression& other) const {
  // a & b & c is one node, so a long chain is not a deep one.
  const Logic* ours = std::get_if<Logic>(&op());
  std::vector<Expression> all = {*this};
  if (ours != nullptr && *ours == logic) all = operands();
  all.push_back(other);
  return {logic, std::move(all)};
}

Expression Col(std::string name) {
  return {Expression::Column{std::move(name)}, {}};
}
Expression RowId() { return {Expression::RowId(), {}}; }
Expression Length(const Expression& of) { return {Expression::Length(), {of}}; }

Expression operator==(const Expression& a, const Expression& b) {
  return a.Compare(Comparison::kEqual, b);
}
Expression operator!=(const Expression& a, const Expression& b) {
  return a.Compare(Comparison::kNotEqual, b);
}
Expression operator<(const Expression& a, const Expression& b) {
  return a.Compare(Comparison::kLess, b);
}
Expression operator<=(const Expression& a, const Expression& b) {
  return a.Compare(Comparison::kLessOrEqual, b);
}
Expression operator>(const Expression& a, const Expression& b) {
  return a.Compare(Comparison::kGreater, b);
}
Expression operator>=(const Expression& a, const Expression& b) {
  return a.Compare(Comparison::kGreaterOrEqual, b);
}
Expression operator&(const Expression& a, const Expression& b) {
  return a.Combine(Logic::kAnd, b);
}
Expression operator|(const Expression& a, const Expression& b) {
  return a.Combine(Logic::kOr, b);
}

}  // namespace jagfeed
