#ifndef JAGFEED_CLIENT_DATASET_H_
#define JAGFEED_CLIENT_DATASET_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "jagfeed/client/view.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/store/shard_part.h"
#include "jagfeed/core/tensor/ragged.h"

namespace jagfeed {

struct DatasetInfo {
  int64_t rows = 0;
  bool sealed = false;
  int64_t stored_bytes = 0;
  Device device = {};
  std::optional<ShardPart> part =
      {};  // Set if one load spread it over several servers.
  bool has_successor = false;  // See Dataset::Stage.
};

// The row ids [begin, end).
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// A dataset. As a view, it has whatever rows there are at each call. If it is
// dropped, calls are NOT_FOUND, even once another dataset has its name.
class Dataset : public View {
 public:
  using View::View;
  // Precondition: it is a dataset itself, as from Client::Restore.
  explicit Dataset(View view) : View(std::move(view)) {}

  // Random. Tells this dataset from any other that has had its name. Empty
  // through replicas, where its rows tell it instead.
  const std::string& instance() const;

  // DEADLINE_EXCEEDED after `timeout`, if that is less than the client's.
  absl::StatusOr<DatasetInfo> Describe(
      absl::Duration timeout = absl::InfiniteDuration()) const;

  // These add all of the rows or none, and never twice. Values of another dtype
  // are converted if they fit. When they return OK, the rows are on disk.
  // Nor does another Extend with the same `push_id` add them again.
  absl::StatusOr<int64_t> Push(const Row& row) const;
  absl::StatusOr<RowRange> Extend(
      const std::map<std::string, Ragged>& columns,
      const std::string& push_id = RandomId()) const;

  // Refuses further pushes, for good.
  absl::Status Seal() const;

  // Gives a draft its name, all at once.
  absl::Status Publish() const;
  // Makes a draft the successor of the dataset that it is to replace. It then
  // outlasts restarts, until it is published. To replace a set of shards, stage
  // every part first: once any one is published, Concat reads the successors of
  // the others.
  absl::Status Stage() const;
  // The draft that is staged to replace this dataset, if there is one.
  absl::StatusOr<std::optional<Dataset>> Successor() const;

  // Deletes this very dataset or draft, unless it is gone already.
  absl::Status Drop() const;

  // Keeps the values on that GPU of the server's too, or on none. After an
  // error, the dataset is where it was.
  absl::Status MoveTo(Device device) const;

  // Waits for at least `rows` rows. DEADLINE_EXCEEDED after `timeout`, and
  // FAILED_PRECONDITION if the dataset is sealed with fewer.
  absl::Status Wait(int64_t rows, absl::Duration timeout) const;

  // The dataset as it was when it had this many rows.
  absl::StatusOr<View> Snapshot(int64_t rows) const;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_DATASET_H_
