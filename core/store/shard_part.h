#ifndef JAGFEED_CORE_STORE_SHARD_PART_H_
#define JAGFEED_CORE_STORE_SHARD_PART_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace jagfeed {

// A dataset's place in a set that one load spread over several servers.
struct ShardPart {
  friend bool operator==(const ShardPart&, const ShardPart&) = default;

  // Returns INVALID_ARGUMENT unless the members are as described below.
  absl::Status Check() const;
  // Such as "part 2 of 3", which has the index 1.
  std::string ToString() const;

  std::string load_id;  // 32 random hexadecimal digits, which the set shares.
  int32_t index = 0;    // From 0.
  int32_t count = 0;
};

// A dataset that is to be joined with others.
struct JoinedDataset {
  std::string name;
  std::string address;  // Of its server, for messages.
  std::optional<ShardPart> part;
  // Whether an earlier join chose it on purpose, so that only its load is still
  // to be checked.
  bool chosen = false;
};

// Returns FAILED_PRECONDITION, with what is wrong, unless the datasets of each
// name come from one load, and each load's parts come once each and in order.
// Unless `allow_partial`, all of them must come. Datasets that are no parts
// pass.
absl::Status CheckWholeSets(std::span<const JoinedDataset> datasets,
                            bool allow_partial);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_SHARD_PART_H_
