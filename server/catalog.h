#ifndef JAGFEED_SERVER_CATALOG_H_
#define JAGFEED_SERVER_CATALOG_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/store.h"
#include "jagfeed/core/store/volume.h"

namespace jagfeed::server {

// The server's datasets, by name. Thread-safe.
//
// Where a method takes an `instance` that is not empty, a dataset of that name
// but another instance is NOT_FOUND.
class Catalog {
 public:
  // Opens every dataset on the volume. One that fails to open stays listed and
  // answers with its error, until it is dropped.
  static absl::StatusOr<std::unique_ptr<Catalog>> Open(
      std::unique_ptr<Volume> volume);

  // If this very instance exists already, returns it.
  absl::StatusOr<std::shared_ptr<Store>> Create(const std::string& name,
                                                Manifest manifest,
                                                Reservation reservation,
                                                Device device);
  absl::StatusOr<std::shared_ptr<Store>> Find(
      const std::string& name, const std::string& instance) const;
  absl::StatusOr<std::shared_ptr<Store>> FindInstance(
      const std::string& instance) const;

  // Returns the instance that it had, if it could be opened.
  absl::StatusOr<std::string> Drop(const std::string& name,
                                   const std::string& instance);

  // Sorted.
  std::vector<std::string> Names() const;

 private:
  using Entry = absl::StatusOr<std::shared_ptr<Store>>;

  explicit Catalog(std::unique_ptr<Volume> volume)
      : volume_(std::move(volume)) {}

  bool Contains(const std::string& name) const;
  void Add(const std::string& name, const Entry& entry);

  // Retries datasets that await room on their GPUs, until none does.
  void Rehouse(const std::stop_token& stop) const;

  // Guards volume_, and is held through each create and drop. Taken first.
  std::mutex volume_mutex_;
  const std::unique_ptr<Volume> volume_;

  mutable std::mutex mutex_;  // Guards these. Never held during I/O.
  std::map<std::string, Entry> datasets_;
  // Folders that were copied by hand share an instance, which then finds none.
  std::multimap<std::string, std::shared_ptr<Store>> by_instance_;

  std::jthread rehousing_;  // Last, so that it stops first.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_CATALOG_H_
