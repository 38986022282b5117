#ifndef JAGFEED_CORE_STORE_VERIFIER_H_
#define JAGFEED_CORE_STORE_VERIFIER_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/snapshot.h"

namespace jagfeed {

// A sum over the words that rows [first, end) have in the indexes and the file
// of checksums. Those of consecutive runs of rows add up.
uint64_t IndexSum(const Snapshot& snapshot, int64_t first, int64_t end);

// The part of that which a commit keeps. It is never 0, which stands for none.
inline uint32_t IndexCheck(uint64_t sum) { return sum >> 32 | 1; }

// Finds damage in the rows that a dataset had when it was opened. It checks
// each just once, and only when it is needed, so that opening takes the same
// time at any size. Errors are DATA_LOSS. Thread-safe.
class Verifier {
 public:
  Verifier(Snapshot opened, uint32_t index_check);

  // Until this has passed, the index may point anywhere. Returns its IndexSum.
  absl::StatusOr<uint64_t> CheckIndex();

  // Precondition: CheckIndex has passed.
  absl::Status CheckRows(std::span<const int64_t> rows);
  // Starts to read from disk what that needs, beyond the one field that the
  // caller reads. Returns about how many bytes.
  int64_t PageIn(std::span<const int64_t> rows) const;

 private:
  absl::StatusOr<uint64_t> ScanIndex() const;
  bool Trusts(int64_t row) const;

  const Snapshot opened_;
  const uint32_t index_check_;
  const Checksummer checksummer_;

  std::once_flag scanned_;  // Sets the next two.
  absl::StatusOr<uint64_t> index_sum_;
  std::vector<std::atomic<uint64_t>> checked_;  // A bit for each row.
  std::atomic<int64_t> unchecked_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_VERIFIER_H_
