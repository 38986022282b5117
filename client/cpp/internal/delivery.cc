#include "jagfeed/client/internal/delivery.h"

#include "jagfeed/client/internal/rows_call.h"

namespace jagfeed::internal {

absl::StatusOr<std::shared_ptr<Delivery>> Delivery::Create(Device device) {
  auto delivery = std::make_shared<Delivery>();
  if (device.is_gpu) {
    JAGFEED_RETURN_IF_ERROR(CheckNotForked());
    JAGFEED_ASSIGN_OR_RETURN(cuda::Gpu* const gpu, cuda::Gpu::Open(device));
    delivery->collator_ = std::make_shared<cuda::Collator>(*gpu);
  }
  return delivery;
}

void Delivery::Note(const RowsCall& call) {
  std::vector<Mapping> mappings = call.mappings();
  const std::lock_guard lock(mutex_);
  mappings_.swap(mappings);
  // A socket that was out of reach is not tried again, but is still the reason.
  if (!route_ || route_->transport != call.route().transport)
    route_ = call.route();
}

std::optional<Route> Delivery::route() const {
  const std::lock_guard lock(mutex_);
  return route_;
}

}  // namespace jagfeed::internal
