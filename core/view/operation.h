// The operations that make a new view from another.

#ifndef JAGFEED_CORE_VIEW_OPERATION_H_
#define JAGFEED_CORE_VIEW_OPERATION_H_

#include <cstdint>
#include <optional>
#include <span>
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
  // If it is not empty, the list travels apart from the view, and this is its
  // PositionsDigest. `positions` must then be filled in before the operation
  // runs.
  std::string digest = {};
};

// The 16 bytes by which a view names a list of positions.
std::string PositionsDigest(std::span<const int64_t> positions);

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

// Splits each row into pieces of `length`, and a shorter last one.
struct ChunkOp {
  int64_t length;
  // Those to split together; the others are repeated. Default: those whose
  // length varies.
  std::vector<std::string> fields = {};
};

// Joins all the rows, and cuts windows of `length`. The last may be shorter.
struct WindowsOp {
  int64_t length;
  int64_t overlap = 0;
};

using Operation = std::variant<ShuffleOp, SelectOp, RangeOp, FieldsOp, FilterOp,
                               TransformOp, ChunkOp, WindowsOp>;

// What an operation does, for code that treats operations by kind.
struct OperationTraits {
  bool chooses_rows = false;  // It keeps, repeats or reorders whole rows.
  bool by_position = false;   // It does so without looking at them.
  bool changes_fields = false;
  bool makes_rows = false;  // Its rows are new, and have new ids.
  bool depends_on_epoch = false;
};
OperationTraits TraitsOf(const Operation& operation);

// How to draw one view from several.
struct MixOptions {
  std::vector<double> weights;  // One for each part, in any unit.
  // The weights are shares of tokens, by each part's mean length, not of rows.
  bool by_tokens = false;
  std::optional<int64_t> rows =
      {};  // In an epoch. Default: as many as the parts have.
  uint64_t seed = 0;
  std::vector<std::string> length_fields = {};  // As for a plan.
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_OPERATION_H_
