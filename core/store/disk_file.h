#ifndef JAGFEED_CORE_STORE_DISK_FILE_H_
#define JAGFEED_CORE_STORE_DISK_FILE_H_

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/file.h"

namespace jagfeed {

// A folder whose files are opened by name, and that may be renamed meanwhile.
// Thread-safe.
class Folder {
 public:
  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}

  // Calls use(the folder's path), during which the folder is not renamed.
  auto WithPath(auto use) const {
    const std::lock_guard lock(mutex_);
    return use(path_);
  }
  absl::Status Rename(const std::filesystem::path& to);

 private:
  mutable std::mutex mutex_;  // Guards path_.
  std::filesystem::path path_;
};

// A file in a folder, which is opened again for each lease. It refuses to open
// another file that has taken its name.
class DiskFile final : public File {
 public:
  // `flags` are those of open(2). A new file is private to the user.
  static absl::StatusOr<std::shared_ptr<File>> Create(
      std::shared_ptr<const Folder> folder, const std::string& name, int flags);

  absl::StatusOr<Lease> Open() const override;
  absl::Status CheckInPlace() const override;

  // On a read-only file these do nothing: what recovery would cut off or sync
  // is left to the process that writes.
  absl::Status Sync() override;
  absl::Status Truncate(int64_t size) override;

 private:
  using Inode = std::pair<dev_t, ino_t>;

  DiskFile(std::shared_ptr<const Folder> folder, std::string name,
           bool read_only, Inode inode)
      : File(Descriptor(), std::move(name)),
        folder_(std::move(folder)),
        read_only_(read_only),
        inode_(inode) {}

  absl::Status Protect(const Descriptor& descriptor) const override;
  absl::Status Displaced() const;

  const std::shared_ptr<const Folder> folder_;
  const bool read_only_;
  const Inode inode_;
  mutable std::mutex mutex_;  // Guards leased_.
  mutable std::weak_ptr<const Descriptor> leased_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_DISK_FILE_H_
