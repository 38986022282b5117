#ifndef JAGFEED_CLIENT_INTERNAL_DELIVERY_H_
#define JAGFEED_CLIENT_INTERNAL_DELIVERY_H_

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/client/internal/mapper.h"
#include "jagfeed/client/transport.h"
#include "jagfeed/core/collate/collate.h"
#include "jagfeed/core/cuda/collator.h"

namespace jagfeed::internal {

class RowsCall;

// Where a loader's batches are made, and what it keeps from one stream to the
// next. Thread-safe.
class Delivery {
 public:
  static absl::StatusOr<std::shared_ptr<Delivery>> Create(Device device);

  Transport best() const {
    return collator_ ? Transport::kSharedGpuMemory : Transport::kSharedMemory;
  }
  cuda::Gpu* gpu() const { return collator_ ? &collator_->gpu() : nullptr; }

  absl::StatusOr<Batch> Collate(const BatchLayout& layout, Step step,
                                RowSource& source) const {
    return collator_ ? collator_->Collate(layout, std::move(step), source)
                     : jagfeed::Collate(layout, std::move(step), source);
  }

  // Keeps a call's mappings until the next has started, since a new mapping
  // would have to fault every page in again.
  void Note(const RowsCall& call);

  // That of the last call.
  std::optional<Route> route() const;

 private:
  std::shared_ptr<cuda::Collator> collator_;

  mutable std::mutex mutex_;  // Guards the members below.
  std::vector<Mapping> mappings_;
  std::optional<Route> route_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_DELIVERY_H_
