#ifndef JAGFEED_CORE_VIEW_FILTER_H_
#define JAGFEED_CORE_VIEW_FILTER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// The positions in a view at which a condition holds, in two bytes each: the
// low bits of each, and for every value of the high bits, where its run starts.
// Immutable.
class KeptPositions {
 public:
  static absl::StatusOr<KeptPositions> Find(const ResolvedView& view,
                                            const FieldSource& condition);

  int64_t size() const { return starts_.back(); }
  const Buffer& memory() const { return low_bits_; }

  // Replaces each index in this list with the position there.
  void Apply(std::span<int64_t> indices) const;

 private:
  std::vector<int64_t> starts_;
  Buffer low_bits_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_FILTER_H_
