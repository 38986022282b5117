#ifndef JAGFEED_CORE_STORE_STORE_H_
#define JAGFEED_CORE_STORE_STORE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/base/timing.h"
#include "jagfeed/core/store/appender.h"
#include "jagfeed/core/store/commit_log.h"
#include "jagfeed/core/store/mirror.h"
#include "jagfeed/core/store/snapshot.h"
#include "jagfeed/core/store/tail.h"
#include "jagfeed/core/store/verifier.h"
#include "jagfeed/core/store/volume.h"

namespace jagfeed {

// One dataset's rows, in append-only files (docs/format.md). Thread-safe.
//
// A push has two stages. First it owns the tail, and writes its rows there.
// Then it lets the next push in, and waits for a flush: the files are synced,
// its commit is logged, and a snapshot with its rows is published. One flush
// serves every push that is waiting by then.
class Store {
 public:
  // A retry is recognised while its push is among this many of the latest.
  static constexpr int64_t kRememberedPushes = 1 << 16;

  // Of every store's flushes.
  static inline Timing sync_timing;

  static absl::StatusOr<std::shared_ptr<Store>> Create(Volume& volume,
                                                       const std::string& name,
                                                       Manifest manifest,
                                                       Reservation reservation,
                                                       Device device = {});
  // On a read-only volume, it must be sealed.
  static absl::StatusOr<std::shared_ptr<Store>> Open(Volume& volume,
                                                     const std::string& name);
  // Differs once the dataset has been changed, or its folder replaced. It is
  // empty if the folder cannot be read.
  static std::optional<File::Stamp> StampOf(Volume& volume,
                                            const std::string& name);

  // Random, and new each time that the files are opened. A copy or a backup
  // shares the dataset's instance, and may go on to other rows, but never
  // shares this.
  const std::string& id() const { return id_; }
  // Returns NOT_FOUND if someone has removed or replaced the dataset's folder.
  absl::Status CheckInPlace() const;

  // The committed rows. Never waits for a push.
  std::shared_ptr<const Snapshot> snapshot() const;

  // After Open, this must pass before any row is read. It is quick but the
  // first time. DATA_LOSS if the index is damaged.
  absl::Status CheckIndex() const {
    return verifier_ == nullptr ? absl::OkStatus()
                                : verifier_->CheckIndex().status();
  }

  // Adds all the rows that `write` gives the appender, durably, or none. Other
  // pushes wait while it runs. If `push_id` is not empty and has been committed
  // before, returns that commit without calling `write`.
  absl::StatusOr<Commit> Push(absl::string_view push_id,
                              absl::FunctionRef<absl::Status(Appender&)> write);

  // Refuses further pushes, for good. Idempotent.
  absl::Status Seal();

  // Keeps a copy of the values on that GPU from now on, and after a restart, or
  // on none. After an error, the dataset is where it was.
  // With no device, it tries again to get to where it belongs.
  absl::Status MoveTo(std::optional<Device> destination);

  // The field's file of values, to be mapped but never written.
  absl::StatusOr<Descriptor> ShareValues(int field) const {
    return tail_.field(field).values.file().OpenReadOnly();
  }

  // Fails every push that has not been flushed, now or later, with `reason`.
  void Close(absl::Status reason);

 private:
  Store(Tail tail, CommitLog log, const std::vector<Commit>& history,
        absl::StatusOr<std::shared_ptr<Mirror>> mirror,
        std::shared_ptr<Verifier> verifier = nullptr);

  // Checks that the store can be changed, and opens its files for the change.
  absl::StatusOr<std::vector<File::Lease>> BeginChange() const;

  // These need tail_mutex_.
  absl::StatusOr<Commit> Write(
      Digest push_id, absl::FunctionRef<absl::Status(Appender&)> write);
  // Of the rows from `first_row` to the tail's end, which may be none.
  Commit Stage(int64_t first_row, Digest push_id = {});
  std::shared_ptr<const Snapshot> TakeSnapshot() const;
  void Remember(const Commit& commit);

  // Lets go of tail_mutex_, and returns once all that is staged is committed.
  absl::Status Flush(std::unique_lock<std::mutex> tail_lock);

  const std::string id_ = RandomId();
  const std::shared_ptr<Verifier> verifier_;

  std::mutex tail_mutex_;  // Guards this group. Taken before mutex_.
  Tail tail_;
  bool sealed_ = false;
  Device device_;
  absl::StatusOr<std::shared_ptr<Mirror>> mirror_ = nullptr;
  uint64_t index_sum_ = 0;  // Of the rows that the verifier does not cover.
  int64_t stages_ = 0;      // Commits staged since the store was opened.
  std::map<Digest, Commit> pushes_;
  std::deque<Digest> push_order_;

  std::mutex log_mutex_;  // Guards this group. Taken before mutex_.
  CommitLog log_;
  int64_t flushed_ = 0;  // Of those commits.

  mutable std::mutex mutex_;  // Guards this group, and is never held for long.
  std::vector<Commit> staged_;
  std::shared_ptr<const Snapshot> staged_snapshot_;
  std::shared_ptr<const Snapshot> snapshot_;
  absl::Status closed_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_STORE_H_
