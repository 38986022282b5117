#ifndef JAGFEED_CORE_STORE_SNAPSHOT_H_
#define JAGFEED_CORE_STORE_SNAPSHOT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/manifest.h"
#include "jagfeed/core/store/stored_field.h"
#include "jagfeed/core/tensor/device.h"

namespace jagfeed {

class Mirror;
class Verifier;

// The first `rows` rows of a dataset. Rows never change, so any thread may read
// a snapshot without a lock, whatever is pushed or dropped meanwhile. Lowering
// `rows` in a copy gives an earlier snapshot.
struct Snapshot {
  // Its GPU was full at a restart, as it may be until trainers have let go of
  // the last server's copy. Meanwhile the files serve them.
  bool AwaitsRoom() const { return absl::IsResourceExhausted(mirror.status()); }

  // A hash of the rows, whichever way they were pushed.
  uint64_t Fingerprint() const { return FingerprintAt(rows); }
  uint64_t FingerprintAt(int64_t row) const {
    return Load<uint64_t>(fingerprints.get() + row * sizeof(uint64_t));
  }

  // What the rows take up, with their index and checksums.
  int64_t StoredBytes() const;

  std::shared_ptr<const Manifest> manifest;
  int64_t rows = 0;
  bool sealed = false;  // Whether these are all the rows there will ever be.
  std::vector<StoredField> fields;
  // Word i is the fingerprint of the first i rows. The checksum of any one row
  // follows from two neighbours.
  std::shared_ptr<const std::byte> fingerprints;

  std::string store_id = {};  // See Store::id.
  // Null unless some rows are from before a restart.
  std::shared_ptr<Verifier> verifier = nullptr;

  Device device = {};
  // Null on the host. An error if the GPU could not be had after a restart.
  absl::StatusOr<std::shared_ptr<const Mirror>> mirror = nullptr;
};

// Computes rows' checksums.
class Checksummer {
 public:
  explicit Checksummer(const Schema& schema);
  uint64_t Of(const Snapshot& snapshot, int64_t row) const;

 private:
  std::vector<uint64_t> keys_;  // For each field.
};

// The fingerprint of some rows and one more.
uint64_t ExtendFingerprint(uint64_t fingerprint, uint64_t checksum);

// The fingerprint of two runs of rows, one after the other.
uint64_t JoinFingerprints(uint64_t first, uint64_t second, int64_t second_rows);

// The words that follow those of `snapshot.rows` rows, up to `end_row` rows.
// The snapshot's fields must reach that far.
std::vector<uint64_t> ContinueFingerprints(const Snapshot& snapshot,
                                           int64_t end_row);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_SNAPSHOT_H_
