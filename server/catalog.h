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
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/store.h"
#include "jagfeed/core/store/volume.h"

namespace jagfeed::server {

struct NewDataset {
  Manifest manifest;
  Reservation reservation = {};
  Device device = {};
  bool draft = false;
  bool replace = false;  // For a draft: whether it may take another's name.
};

// The server's datasets, by name, and the drafts that service.proto describes.
// Thread-safe.
//
// Where a method takes an `instance` that is not empty, a dataset of that name
// but another instance is NOT_FOUND.
class Catalog {
 public:
  using Clock = std::chrono::steady_clock;

  // Opens every dataset on the volume. One that fails to open stays listed and
  // answers with its error, until it is dropped. On a read-only volume, it
  // follows what others change there, and may not be asked for changes itself.
  static absl::StatusOr<std::unique_ptr<Catalog>> Open(
      std::unique_ptr<Volume> volume,
      std::chrono::duration<double> draft_timeout = Clock::duration::max());

  bool read_only() const { return volume_->read_only(); }

  // `notify` gets the instance of each dataset that is dropped or replaced.
  void OnGone(std::function<void(const std::string&)> notify);

  // If this very instance exists already, returns it.
  absl::StatusOr<std::shared_ptr<Store>> Create(const std::string& name,
                                                NewDataset dataset);
  absl::StatusOr<std::shared_ptr<Store>> Find(
      const std::string& name, const std::string& instance) const;
  absl::StatusOr<std::shared_ptr<Store>> FindOrDraft(
      const std::string& name, const std::string& instance) const;
  absl::StatusOr<std::shared_ptr<Store>> FindInstance(
      const std::string& instance) const;

  absl::Status Publish(const std::string& name, const std::string& instance);
  absl::Status Drop(const std::string& name, const std::string& instance);

  // Sorted.
  std::vector<std::string> Names() const;

 private:
  using Entry = absl::StatusOr<std::shared_ptr<Store>>;

  struct Draft {
    std::shared_ptr<Store> store;
    bool replace;
    mutable Clock::time_point last_used;
  };

  explicit Catalog(std::unique_ptr<Volume> volume)
      : volume_(std::move(volume)) {}

  bool Contains(const std::string& name) const;
  // With no `instance`, whichever has that name. This counts as a use.
  std::optional<Draft> FindDraft(
      const std::string& name,
      const std::optional<std::string>& instance) const;

  // These need volume_mutex_. Scan opens what is new on the volume, and Replace
  // puts `entry`, or nothing, in the place of what has the name.
  absl::Status Scan();
  void Replace(const std::string& name, const std::optional<Entry>& entry);
  absl::Status DropDraft(const std::string& name);

  // Every second: retries datasets that await room on their GPUs, drops idle
  // drafts, and scans a read-only volume.
  void KeepHouse(const std::stop_token& stop,
                 std::chrono::duration<double> draft_timeout);
  void Rehouse(const std::string& name) const;
  std::vector<std::string> IdleDrafts(std::chrono::duration<double> timeout);

  // Guards this group, and is held through each create and drop. Taken first.
  std::mutex volume_mutex_;
  const std::unique_ptr<Volume> volume_;
  std::function<void(const std::string&)> on_gone_;

  mutable std::mutex mutex_;  // Guards these. Never held during I/O.
  std::map<std::string, Entry> datasets_;
  // Folders that were copied by hand share an instance, which then finds none.
  std::multimap<std::string, std::shared_ptr<Store>> by_instance_;
  std::map<std::string, Draft> drafts_;

  std::jthread housekeeper_;  // Last, so that it stops first.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_CATALOG_H_
