#ifndef JAGFEED_CORE_STORE_VOLUME_H_
#define JAGFEED_CORE_STORE_VOLUME_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/file.h"

namespace jagfeed {

// Where datasets keep their files. The caller serialises calls, and passes
// only names that are safe in a path. Mappings and leases of files outlive
// their removal and their volume.
class Volume {
 public:
  virtual ~Volume() = default;

  // If so, call only the methods down to Open.
  virtual bool read_only() const { return false; }

  // Fails if what is written here would not be found after a restart. Unlike
  // the other methods, it is thread-safe.
  virtual absl::Status CheckInPlace() const { return absl::OkStatus(); }
  // Whether anything has the dataset's name, whoever put it there.
  virtual bool Contains(const std::string& /*dataset*/) { return false; }

  // The published datasets, in any order. On a read-only volume, one may come
  // twice.
  virtual absl::StatusOr<std::vector<std::string>> List() = 0;
  virtual absl::StatusOr<std::shared_ptr<File>> Open(
      const std::string& dataset, const std::string& file) = 0;

  // Makes a file for a dataset that is not yet published.
  virtual absl::StatusOr<std::shared_ptr<File>> Create(
      const std::string& dataset, const std::string& file) = 0;
  // Makes the created files appear, all at once and durably.
  virtual absl::Status Publish(const std::string& dataset) = 0;
  // Discards the created files instead.
  virtual absl::Status Abandon(const std::string& dataset) = 0;

  // Makes a published dataset disappear, all at once and durably.
  virtual absl::Status Remove(const std::string& dataset) = 0;
  // Gives a published dataset the name `to`, and removes any that had it, all
  // at once and durably.
  virtual absl::Status Rename(const std::string& from,
                              const std::string& to) = 0;
};

// Anonymous files that hold at most `limit` bytes between them.
std::unique_ptr<Volume> NewMemoryVolume(int64_t limit);

// A directory, which is locked against other processes. If it has to be made,
// it is private to the user.
absl::StatusOr<std::unique_ptr<Volume>> OpenDiskVolume(
    const std::filesystem::path& root);

// A directory that is only read, and that another process may be writing.
absl::StatusOr<std::unique_ptr<Volume>> OpenReadOnlyVolume(
    const std::filesystem::path& root);

struct FileLock {
  std::shared_ptr<File> file;
  File::Lease lease;
};

// Takes an exclusive lock on the file at `path`, making it if need be, for as
// long as the result lives. FAILED_PRECONDITION if another holds the lock.
absl::StatusOr<FileLock> LockFile(const std::filesystem::path& path);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_VOLUME_H_
