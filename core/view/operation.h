// The operations that make a new view from another.

#ifndef JAGFEED_CORE_VIEW_OPERATION_H_
#define JAGFEED_CORE_VIEW_OPERATION_H_

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/core/view/expression.h"

namespace jagfeed {

struct ShuffleOp {
  uint64_t seed;
};

// Row i of the result is the row at positions[i].
struct SelectOp {
  Buffer positions;  // int64.
  // Requires each position exactly once.
  bool is_permutation;
};

struct RangeOp {
  Index rows;
};

// Keeps these fields, in this order.
struct FieldsOp {
  std::vector<std::string> names;
};

struct FilterOp {
  Expression condition;
};

// Replaces or adds fields. Each expression sees the fields as they were before.
struct TransformOp {
  std::vector<std::pair<std::string, Expression>> fields;
};

using Operation =
    std::variant<ShuffleOp, SelectOp, RangeOp, FieldsOp, FilterOp, TransformOp>;

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_OPERATION_H_
