#include "jagfeed/core/store/mirror.h"

#include <algorithm>

#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::StatusOr<std::shared_ptr<Mirror>> Mirror::Create(
    Device device, const Snapshot& snapshot,
    std::span<const int64_t> reserved) {
  JAGFEED_ASSIGN_OR_RETURN(cuda::Gpu* const gpu, cuda::Gpu::Open(device));
  std::shared_ptr<Mirror> mirror(new Mirror(*gpu));
  for (int field = 0; field < std::ssize(snapshot.fields); ++field) {
    JAGFEED_ASSIGN_OR_RETURN(mirror->fields_.emplace_back(), gpu->NewRange());
    if (!reserved.empty())
      JAGFEED_RETURN_IF_ERROR(mirror->Grow(field, reserved[field]));
  }
  JAGFEED_RETURN_IF_ERROR(mirror->Copy(snapshot, /*first_row=*/0));
  return mirror;
}

absl::Status Mirror::Upload(const Snapshot& snapshot, int64_t first_row) {
  std::vector<int64_t> sizes(fields_.size());
  std::ranges::transform(fields_, sizes.begin(), &cuda::Range::size);
  absl::Status status = Copy(snapshot, first_row);
  for (size_t field = 0; !status.ok() && field < fields_.size(); ++field) {
    fields_[field]->Shrink(sizes[field]);
  }
  return status;
}

absl::Status Mirror::Grow(int field, int64_t bytes) {
  return Within(fields_[field]->Grow(bytes), gpu_.device().ToString(),
                " cannot hold a field of ", bytes, " bytes");
}

absl::Status Mirror::Copy(const Snapshot& snapshot, int64_t first_row) {
  // All the room first, so that a lack of it shows at once.
  for (int field = 0; field < std::ssize(fields_); ++field) {
    JAGFEED_RETURN_IF_ERROR(
        Grow(field, snapshot.fields[field].ValueBytes(snapshot.rows)));
  }
  // In pieces, so that filling one overlaps with sending another.
  constexpr int64_t kPieceBytes = 8 << 20;
  for (size_t field = 0; field < fields_.size(); ++field) {
    const Bytes values = snapshot.fields[field].Values(0, snapshot.rows);
    for (int64_t at = snapshot.fields[field].ValueBytes(first_row);
         at < std::ssize(values); at += kPieceBytes) {
      const int64_t size = std::min(kPieceBytes, std::ssize(values) - at);
      JAGFEED_ASSIGN_OR_RETURN(const Buffer pinned,
                               gpu_.AllocatePinned(kPieceBytes));
      std::ranges::copy(values.subspan(at, size), pinned.data());
      JAGFEED_RETURN_IF_ERROR(
          gpu_.Upload(pinned.First(size), fields_[field]->data() + at));
    }
  }
  return gpu_.Synchronize();
}

}  // namespace jagfeed
