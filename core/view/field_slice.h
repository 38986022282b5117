#ifndef JAGFEED_CORE_VIEW_FIELD_SLICE_H_
#define JAGFEED_CORE_VIEW_FIELD_SLICE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// A subscript applied to a field as a whole: [rows, ...row shape].
struct FieldSlice {
  static absl::StatusOr<FieldSlice> Create(const ResolvedView& whole,
                                           const std::string& field,
                                           const Subscript& subscript);

  // Has one field, whose rows, end to end, are the slice's values.
  ResolvedView view;
  // If an axis varies, the first is the view's rows.
  Shape shape;
  int64_t elements = 0;
  // What makes those rows of the whole view's.
  std::vector<Operation> on_each_row;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_FIELD_SLICE_H_
