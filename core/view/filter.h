#ifndef JAGFEED_CORE_VIEW_FILTER_H_
#define JAGFEED_CORE_VIEW_FILTER_H_

#include "absl/status/statusor.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// The ids, as int64, of the view's rows for which `condition` is true.
absl::StatusOr<Buffer> RowsWhere(const ResolvedView& view,
                                 const FieldSource& condition);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_FILTER_H_
