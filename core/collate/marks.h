// What masks, positions and segments hold, for the CPU or a kernel to fill in.

#ifndef JAGFEED_CORE_COLLATE_MARKS_H_
#define JAGFEED_CORE_COLLATE_MARKS_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/collate/batch.h"

namespace jagfeed {

// A mark other than kCuSeqlens is 0 except on some stretches of its flattened
// tensor.
struct Stretch {
  int64_t start;
  int64_t length;
  int64_t value;  // For kPositionIds: the first, from which it counts up.
};

// The mark's dtype and shape, with no buffer.
Tensor BlankMark(const BatchField& field, Mark mark);

// Visits them in order.
void ForEachStretch(const BatchField& field, Mark mark,
                    absl::FunctionRef<void(const Stretch&)> visit);

// Makes any mark in host memory.
absl::StatusOr<Tensor> MakeMarkOnHost(const BatchField& field, Mark mark);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_MARKS_H_
