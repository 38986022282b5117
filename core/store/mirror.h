#ifndef JAGFEED_CORE_STORE_MIRROR_H_
#define JAGFEED_CORE_STORE_MIRROR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/cuda/gpu.h"
#include "jagfeed/core/store/snapshot.h"

namespace jagfeed {

// A copy of a dataset's files of values in GPU memory, byte for byte, so that a
// place in a file is the same place here. The const methods may run beside
// Upload; the caller serialises the rest.
class Mirror {
 public:
  // Holds the snapshot's rows, and has room for `reserved` bytes of each field
  // if that is not empty.
  static absl::StatusOr<std::shared_ptr<Mirror>> Create(
      Device device, const Snapshot& snapshot,
      std::span<const int64_t> reserved = {});

  // Copies the rows from `first_row` on, and waits until they are there.
  // Without room for them, it takes no more memory.
  absl::Status Upload(const Snapshot& snapshot, int64_t first_row);

  // Frees what it can of the room beyond the snapshot's rows.
  void Trim(const Snapshot& snapshot);

  // The memory that holds the field's first `bytes`, which must be committed:
  // only then is it sure to be kept.
  absl::StatusOr<std::vector<cuda::Segment>> Export(int field,
                                                    int64_t bytes) const {
    return fields_[field]->Export(bytes);
  }

  // With the room to grow.
  int64_t bytes() const {
    int64_t total = 0;
    for (const auto& field : fields_) total += field->size();
    return total;
  }

  const cuda::Gpu& gpu() const { return gpu_; }
  // Random. Tells this copy from an earlier one of the same dataset.
  const std::string& id() const { return id_; }

 private:
  explicit Mirror(cuda::Gpu& gpu) : gpu_(gpu) {}

  // Makes room for these sizes in every field, or in none.
  absl::Status Grow(std::span<const int64_t> sizes);

  cuda::Gpu& gpu_;
  const std::string id_ = RandomId();
  std::vector<std::unique_ptr<cuda::Range>> fields_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_MIRROR_H_
