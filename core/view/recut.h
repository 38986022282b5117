// Views whose rows are cut anew from another's. The new rows' ids count from 0.

#ifndef JAGFEED_CORE_VIEW_RECUT_H_
#define JAGFEED_CORE_VIEW_RECUT_H_

#include "absl/status/statusor.h"
#include "jagfeed/core/view/operation.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

absl::StatusOr<ResolvedView> Chunk(const ResolvedView& view, const ChunkOp& op);
absl::StatusOr<ResolvedView> CutWindows(const ResolvedView& view,
                                        const WindowsOp& op);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_RECUT_H_
