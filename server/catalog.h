#ifndef JAGFEED_SERVER_CATALOG_H_
#define JAGFEED_SERVER_CATALOG_H_

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/store.h"
#include "jagfeed/core/view/view_spec.h"

namespace jagfeed::server {

struct NewDataset {
  Manifest manifest;
  Reservation reservation = {};
  Device device = {};
  bool draft = false;
  bool replace = false;  // For a draft: whether it may take another's name.
};

// The server's datasets, by name. Thread-safe.
//
// A name may have up to three stores. Its *dataset* is the one that is listed.
// Its *draft* is being filled, and is dropped by a restart. Its *successor* is
// a finished draft that waits, across restarts, until every shard of its set is
// ready to publish.
//
// Where a method takes an `instance` that is not empty, a dataset of that name
// but another instance is NOT_FOUND.
class Catalog {
 public:
  using Clock = std::chrono::steady_clock;
  using Entry = absl::StatusOr<std::shared_ptr<Store>>;

  // Opens every dataset on the volume. One that fails to open stays listed and
  // answers with its error, until it is dropped. On a read-only volume, it
  // follows what others change there, and may not be asked for changes itself.
  static absl::StatusOr<std::unique_ptr<Catalog>> Open(
      std::unique_ptr<Volume> volume,
      std::chrono::duration<double> draft_timeout = Clock::duration::max());

  bool read_only() const { return volume_->read_only(); }
  // Fails if the data directory is gone.
  absl::Status CheckVolume() const { return volume_->CheckInPlace(); }

  // The watcher gets the id of each store that can be read now, and then of
  // each that comes or goes.
  using Watcher =
      std::function<void(const std::string& store_id, bool present)>;
  void Watch(Watcher watcher);

  // On a read-only volume, opens what has changed under the name since the last
  // scan. The shards of a set then agree without waiting for their replicas'
  // next scans.
  void Refresh(const std::string& name);

  // If this very instance exists already, returns it.
  Entry Create(const std::string& name, NewDataset dataset);

  // Finds the dataset or, by its instance, the successor.
  Entry Find(const std::string& name, const std::string& instance) const;
  // The same, or the draft that has this instance.
  Entry FindOrDraft(const std::string& name, const std::string& instance) const;
  // Finds the dataset or the successor that has the rows which `wanted`
  // describes. Its index has been checked, so it may be read.
  Entry FindRows(const std::string& name, const DatasetSpec& wanted) const;
  Entry FindSuccessor(const std::string& name) const;
  // Finds a dataset or a successor by Store::id.
  Entry FindStore(const std::string& id) const;

  // Makes a draft its name's successor.
  absl::Status Stage(const std::string& name, const std::string& instance);
  // Makes a draft or a successor its name's dataset.
  absl::Status Publish(const std::string& name, const std::string& instance);
  // Dropping a dataset drops its successor too.
  absl::Status Drop(const std::string& name, const std::string& instance);

  // Those of the datasets, sorted.
  std::vector<std::string> Names() const;

 private:
  // A dataset or a successor, under the name that it has on the volume.
  struct Opened {
    Entry store;
    std::optional<File::Stamp> stamp =
        {};  // From when it was opened, if it was.
  };
  struct Draft {
    std::shared_ptr<Store> store;
    bool replace;
    mutable Clock::time_point last_used;
  };

  explicit Catalog(std::unique_ptr<Volume> volume)
      : volume_(std::move(volume)) {}

  std::optional<Opened> FindFolder(const std::string& folder) const;
  std::vector<std::string> Folders() const;
  // With no `instance`, whichever has that name. This counts as a use.
  std::optional<Draft> FindDraft(
      const std::string& name,
      const std::optional<std::string>& instance) const;

  // These need volume_mutex_.
  // Opens what is new or changed on the volume.
  absl::Status Scan();
  void ScanFolder(const std::string& folder);
  // Puts `next`, or nothing, in the place of what the catalog has for the
  // folder.
  void Replace(const std::string& folder, const std::optional<Opened>& next);
  // Whether the volume has a folder of this name that the catalog did not open
  // or make.
  bool IsForeign(const std::string& folder) const;
  absl::Status CheckMayTake(const std::string& name, bool replace) const;
  absl::Status PromoteDraft(const std::string& name, const Draft& draft,
                            const std::string& folder);
  absl::Status DropFolder(const std::string& folder);
  absl::Status DropDraft(const std::string& name);

  // Runs every second. It retries datasets that await room on their GPUs, drops
  // idle drafts, and scans a read-only volume.
  void KeepHouse(std::chrono::duration<double> draft_timeout);
  std::vector<std::string> IdleDrafts(std::chrono::duration<double> timeout);

  // Guards this group, and is held through each create and drop. Taken first.
  std::mutex volume_mutex_;
  const std::unique_ptr<Volume> volume_;
  Watcher watcher_;

  mutable std::mutex mutex_;  // Guards these. Never held during I/O.
  std::map<std::string, Opened> folders_;
  std::map<std::string, std::shared_ptr<Store>> by_id_;
  std::map<std::string, Draft> drafts_;

  std::jthread housekeeper_;  // Last, so that it stops first.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_CATALOG_H_
