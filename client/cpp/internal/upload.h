#ifndef JAGFEED_CLIENT_INTERNAL_UPLOAD_H_
#define JAGFEED_CLIENT_INTERNAL_UPLOAD_H_

#include "absl/status/status.h"
#include "jagfeed/client/internal/view_state.h"

namespace jagfeed::internal {

// Gives a server what the view names by digest: its lists of positions, and its
// shards' shapes, which pass through without being held.
absl::Status UploadLists(const ViewState& view, const Link& link,
                         const Interrupt& interrupt);

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_UPLOAD_H_
