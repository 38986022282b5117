#include "jagfeed/core/store/mirror.h"

#include <algorithm>

#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::StatusOr<std::shared_ptr<Mirror>> Mirror::Create(
    Device device, const Snapshot& snapshot,
    std::span<const int64_t> reserved) {
  JAGFEED_ASSIGN_OR_RETURN(cuda::Gpu* const gpu, cuda::Gpu::Open(device));
  std::shared_ptr<Mirror> mirror(new Mirror(*gpu));
  for (size_t field = 0; field < snapshot.fields.size(); ++field) {
    JAGFEED_ASSIGN_OR_RETURN(mirror->fields_.emplace_back(), gpu->NewRange());
  }
  JAGFEED_RETURN_IF_ERROR(mirror->Grow(reserved));
  JAGFEED_RETURN_IF_ERROR(mirror->Upload(snapshot, /*first_row=*/0));
  return mirror;
}

void Mirror::Trim(const Snapshot& snapshot) {
  for (size_t field = 0; field < fields_.size(); ++field) {
    fields_[field]->Shrink(snapshot.fields[field].ValueBytes(snapshot.rows));
  }
}

absl::Status Mirror::Grow(std::span<const int64_t> sizes) {
  std::vector<int64_t> before(fields_.size());
  std::ranges::transform(fields_, before.begin(), &cuda::Range::size);
  // Growing by an eighth, or as much of that as fits, keeps the segments few,
  // however small the pushes.
  for (int shift = 3;; ++shift) {
    absl::Status status;
    bool exact = true;
    for (size_t field = 0; field < sizes.size() && status.ok(); ++field) {
      if (sizes[field] <= before[field]) continue;
      const int64_t size =
          std::max(sizes[field], before[field] + (before[field] >> shift));
      exact &= size == sizes[field];
      status = Within(fields_[field]->Grow(size), gpu_.device().ToString(),
                      " cannot hold a field of ", sizes[field], " bytes");
    }
    if (status.ok()) return status;
    for (size_t field = 0; field < fields_.size(); ++field)
      fields_[field]->Shrink(before[field]);
    if (exact) return status;
  }
}

absl::Status Mirror::Upload(const Snapshot& snapshot, int64_t first_row) {
  std::vector<int64_t> sizes(fields_.size());
  std::ranges::transform(snapshot.fields, sizes.begin(),
                         [&](const StoredField& field) {
                           return field.ValueBytes(snapshot.rows);
                         });
  JAGFEED_RETURN_IF_ERROR(Grow(sizes));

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
