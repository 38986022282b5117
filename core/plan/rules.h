#ifndef JAGFEED_CORE_PLAN_RULES_H_
#define JAGFEED_CORE_PLAN_RULES_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/plan/order_options.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/view/lengths.h"

namespace jagfeed {

// A loader's options, checked, in the terms that planning needs.
//
// Planning gathers rows into *groups*. A group is a batch or, in the packed
// layout, one of a batch's packs. Any part of a group is a valid group too,
// which is what lets late batches shrink.
struct Rules {
  enum class Strategy : uint8_t {
    kFixed,    // `batch_size` rows at a time, whatever their lengths.
    kInOrder,  // As many of the next rows as fit.
    kBucket,   // The same, in order of length within windows.
    kBestFit,  // Gaps are filled with rows from further on.
  };

  static absl::StatusOr<Rules> Create(const ResolvedView& view,
                                      const PlanOptions& options,
                                      const BatchLayout& layout);

  // The tokens that a group takes up, with its padding.
  int64_t Cost(int64_t rows, int64_t tokens, int64_t longest) const {
    if (layout != Layout::kPadded) return tokens;
    int64_t width = longest;
    for (const auto& [pad_to, multiple] : paddings) {
      width = std::max(width, RoundUp(std::max(longest, pad_to), multiple));
    }
    return SaturatingMultiply(rows, width);
  }
  bool Fits(int64_t rows, int64_t tokens, int64_t longest) const {
    return rows <= most_rows && Cost(rows, tokens, longest) <= most_tokens;
  }

  // An error, which names the row, unless each could be a group by itself.
  absl::Status CheckRows(RowIds rows,
                         std::span<const int64_t> row_lengths) const;

  OrderOptions order_options() const;
  // Equal for rules that give the same plans of a view, whatever their rank.
  Digest Key() const;

  // Whether a rank's work is the sum of its rows' lengths, which can be evened.
  bool balances() const {
    return layout != Layout::kPadded && most_tokens != kSaturated;
  }

  PlanOptions options;
  Lengths lengths;
  Layout layout = Layout::kPadded;
  Strategy strategy = Strategy::kFixed;
  // Bounds on one group.
  int64_t most_rows = 0;
  int64_t most_tokens = 0;
  int64_t groups_per_batch = 1;
  // {pad_to, pad_to_multiple_of} of the fields in `lengths` that have either.
  std::vector<std::pair<int64_t, int64_t>> paddings = {};
  bool lengths_must_agree = false;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_RULES_H_
