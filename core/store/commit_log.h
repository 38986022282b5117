#ifndef JAGFEED_CORE_STORE_COMMIT_LOG_H_
#define JAGFEED_CORE_STORE_COMMIT_LOG_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/store/file.h"
#include "jagfeed/core/tensor/device.h"

namespace jagfeed {

// A push, a seal or a move. Rows exist once a commit that covers them is on
// disk.
struct Commit {
  int64_t first_row = 0;
  int64_t end_row = 0;  // The dataset's row count from here on.
  Digest push_id = {};  // Zero if the push had none.
  // From here on.
  bool sealed = false;
  Device device = {};
  uint32_t index_check = 0;  // See verifier.h.
};

// A dataset's commits, in a file of checksummed records. Not thread-safe.
//
// A bad record at the end may be one that a crash tore, which nobody was told
// of, or an acknowledged one that was damaged later. To tell them apart, a
// header counts the records that are known to have been synced.
class CommitLog {
 public:
  CommitLog() = default;
  explicit CommitLog(std::shared_ptr<File> file) : file_(std::move(file)) {}

  // Call one of these first. Recover returns up to the last `count` commits.
  absl::Status Initialize();
  absl::StatusOr<std::vector<Commit>> Recover(int64_t count);

  // The commits are durable when this returns OK.
  absl::Status Append(std::span<const Commit> commits);

  // This may run beside the other calls.
  const File& file() const { return *file_; }

 private:
  absl::Status WriteHeader();

  std::shared_ptr<File> file_;
  int64_t records_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_COMMIT_LOG_H_
