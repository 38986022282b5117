// Reads that make one pass over a view, into one result. If the connection is
// lost, they start again.

#ifndef JAGFEED_CLIENT_INTERNAL_SCAN_H_
#define JAGFEED_CLIENT_INTERNAL_SCAN_H_

#include <string>

#include "absl/status/statusor.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/tensor/ragged.h"
#include "jagfeed/core/tensor/subscript.h"

namespace jagfeed::internal {

absl::StatusOr<Tensor> ScanRowIds(const ViewState& view);
absl::StatusOr<Tensor> ScanShapes(const ViewState& view,
                                  const std::string& field);
absl::StatusOr<Ragged> ScanSlice(const ViewState& view,
                                 const std::string& field,
                                 const Subscript& subscript);

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_SCAN_H_
