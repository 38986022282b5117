#ifndef JAGFEED_CORE_PLAN_CURSOR_H_
#define JAGFEED_CORE_PLAN_CURSOR_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace jagfeed {

// Changes whenever the same inputs would give another order.
inline constexpr int64_t kPlanVersion = 1;

// Which rows a view has, in terms that hold on any server.
struct DataId {
  friend bool operator==(const DataId&, const DataId&) = default;

  int64_t TotalRows() const;

  // Of each dataset that it reads. In a cursor, if none of them can grow, just
  // their sum: it is then the same however the rows are divided.
  std::vector<int64_t> snapshot_rows;
  // A hash of those rows, and of the operations on them.
  uint64_t fingerprint = 0;
};

// A place between two steps. The rows consumed by all ranks are a prefix of the
// epoch's order, so it is the same on every rank and holds at any world size.
struct Cursor {
  friend bool operator==(const Cursor&, const Cursor&) = default;

  // Seeds all that is random in the epoch's order.
  uint64_t Key() const;

  int64_t epoch = 0;
  int64_t position = 0;  // The length of that prefix.

  // What fixed the order.
  int64_t plan_version = kPlanVersion;
  DataId data = {};
  bool shuffle = false;
  uint64_t seed = 0;
  // What OrderOptions::Encode gives.
  std::string order_options = {};
  // For bucketing: the one that the epoch began with. Otherwise 0.
  int64_t world_size = 0;
};

// FAILED_PRECONDITION, with the reason, unless `saved` is a place in the order
// that starts at `current`, which has `rows` rows. The world size may differ.
absl::Status CheckResumable(const Cursor& saved, const Cursor& current,
                            int64_t rows);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_CURSOR_H_
