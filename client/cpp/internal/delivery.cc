#include "jagfeed/client/internal/delivery.h"

#include "jagfeed/client/internal/rows_call.h"

namespace jagfeed::internal {

absl::StatusOr<std::shared_ptr<Delivery>> Delivery::Create(Device device,
                                                           Transport best) {
  auto delivery = std::make_shared<Delivery>();
  delivery->best_ = device.is_gpu ? Transport::kSharedGpuMemory : best;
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
  transport_ = call.transport();
}

std::optional<Transport> Delivery::transport() const {
  const std::lock_guard lock(mutex_);
  return transport_;
}

}  // namespace jagfeed::internal
