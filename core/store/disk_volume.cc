#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <map>
#include <optional>
#include <system_error>
#include <utility>

#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/store/disk_file.h"
#include "jagfeed/core/store/volume.h"

namespace jagfeed {
namespace {

namespace fs = std::filesystem;

// The root may hold a user's own files too, so ours carry these extensions.
constexpr const char* kPublished = ".jagfeed";
constexpr const char* kTemporary = ".jagfeed-tmp";
constexpr const char* kSuccessor = ".jagfeed-next";

constexpr mode_t kPrivateFolder = 0700;

absl::Status Check(std::error_code error, const char* action,
                   const fs::path& path) {
  if (!error) return absl::OkStatus();
  return SystemFailure(error.value(), "cannot ", action, " ",
                       Quoted(path.string()));
}

std::error_code LastError() { return {errno, std::generic_category()}; }

// Makes the creation, renaming and removal of its entries durable.
absl::Status SyncFolder(const fs::path& path) {
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return Check(LastError(), "open", path);
  return File(std::move(folder), path.filename().string()).Sync();
}

// The last folder gets `mode`, and any that it lies in get the usual one.
absl::Status MakeFolders(const fs::path& path, mode_t mode) {
  std::error_code error;
  if (fs::exists(path, error)) return absl::OkStatus();
  if (!path.has_filename()) return MakeFolders(path.parent_path(), mode);
  JAGFEED_RETURN_IF_ERROR(MakeFolders(path.parent_path(), ACCESSPERMS));
  if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST)
    return Check(LastError(), "create", path);
  return SyncFolder(path.parent_path());
}

// A dataset is built, and taken apart, under a temporary name. So a crash
// leaves it whole or absent.
class DiskVolume final : public Volume {
 public:
  // Without the lock, it is read-only.
  DiskVolume(fs::path root, std::optional<FileLock> lock)
      : root_(std::move(root)), lock_(std::move(lock)) {}

  bool read_only() const override { return !lock_; }

  absl::Status CheckInPlace() const override {
    if (half_renamed_)
      return FailedPrecondition(
          "the disk failed while a dataset was being published; restart the "
          "server");
    std::error_code error;
    if (lock_ ? lock_->file->CheckInPlace().ok()
              : fs::is_directory(root_, error))
      return absl::OkStatus();
    return FailedPrecondition(
        "the data directory has been removed or replaced while the server ran");
  }

  bool Contains(const std::string& dataset) override {
    std::error_code error;
    // A name that cannot be looked up counts as taken.
    return fs::symlink_status(PathToRead(dataset), error).type() !=
           fs::file_type::not_found;
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    JAGFEED_ASSIGN_OR_RETURN(std::vector<std::string> names, Find(kPublished));
    JAGFEED_ASSIGN_OR_RETURN(const auto successors, Find(kSuccessor));
    names.insert(names.end(), successors.begin(), successors.end());
    return names;
  }

  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& dataset,
                                             const std::string& file) override {
    return DiskFile::Create(FolderAt(PathToRead(dataset)), file,
                            read_only() ? O_RDONLY : O_RDWR);
  }

  absl::StatusOr<std::shared_ptr<File>> Create(
      const std::string& dataset, const std::string& file) override {
    const fs::path folder = Path(dataset, kTemporary);
    if (mkdir(folder.c_str(), kPrivateFolder) != 0 && errno != EEXIST) {
      return Check(LastError(), "create", folder);
    }
    return DiskFile::Create(FolderAt(folder), file, O_RDWR | O_CREAT | O_TRUNC);
  }

  absl::Status Publish(const std::string& dataset) override {
    JAGFEED_RETURN_IF_ERROR(SyncFolder(Path(dataset, kTemporary)));
    return Move(Path(dataset, kTemporary), Path(dataset, kPublished));
  }

  absl::Status Abandon(const std::string& dataset) override {
    std::error_code error;
    folders_.erase(Path(dataset, kTemporary));
    fs::remove_all(Path(dataset, kTemporary), error);
    return Check(error, "remove", Path(dataset, kTemporary));
  }

  absl::Status Remove(const std::string& dataset) override {
    JAGFEED_RETURN_IF_ERROR(SetAside(dataset));
    Sweep();
    return absl::OkStatus();
  }

  // Network file systems cannot exchange two folders. So this first step
  // decides, and Recover finishes after a crash.
  absl::Status Rename(const std::string& from, const std::string& to) override {
    absl::Status status = Move(Path(from, kPublished), Path(to, kSuccessor));
    if (status.ok()) status = Succeed(to);
    // A restart would finish the step, and so replace whatever took the name
    // meanwhile.
    if (std::error_code error;
        !status.ok() && fs::exists(Path(to, kSuccessor), error))
      half_renamed_ = true;
    return status;
  }

  absl::Status Recover() {
    Sweep();
    JAGFEED_ASSIGN_OR_RETURN(const auto successors, Find(kSuccessor));
    for (const std::string& dataset : successors) {
      JAGFEED_RETURN_IF_ERROR(Succeed(dataset));
    }
    return absl::OkStatus();
  }

 private:
  fs::path Path(const std::string& dataset, const char* extension) const {
    return root_ / (dataset + extension);
  }

  // A replica may meet a Rename that is under way, or whose writer has died.
  fs::path PathToRead(const std::string& dataset) const {
    std::error_code error;
    return Path(dataset,
                read_only() && fs::exists(Path(dataset, kSuccessor), error)
                    ? kSuccessor
                    : kPublished);
  }

  absl::Status SetAside(const std::string& dataset) {
    const absl::Status moved =
        Move(Path(dataset, kPublished), Path(RandomId(), kTemporary));
    // Someone may have removed it by hand.
    return absl::IsNotFound(moved) ? absl::OkStatus() : moved;
  }

  // On a network file system, a folder stays while its files are open. The next
  // sweep then takes it.
  void Sweep() {
    for (const std::string& name :
         Find(kTemporary).value_or(std::vector<std::string>()))
      Abandon(name).IgnoreError();
  }

  absl::Status Succeed(const std::string& dataset) {
    JAGFEED_RETURN_IF_ERROR(SetAside(dataset));
    JAGFEED_RETURN_IF_ERROR(
        Move(Path(dataset, kSuccessor), Path(dataset, kPublished)));
    Sweep();
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> Find(const char* extension) const {
    std::vector<std::string> datasets;
    std::error_code error;
    for (fs::directory_iterator it(root_, error), end; !error && it != end;
         it.increment(error)) {
      if (it->path().extension() == extension) {
        datasets.push_back(it->path().stem().string());
      }
    }
    JAGFEED_RETURN_IF_ERROR(Check(error, "list", root_));
    return datasets;
  }

  // All the files of a folder share one of these, so they follow it when it
  // moves.
  std::shared_ptr<Folder> FolderAt(const fs::path& path) {
    std::shared_ptr<Folder> folder = folders_[path].lock();
    if (folder == nullptr)
      folders_[path] = folder = std::make_shared<Folder>(path);
    return folder;
  }

  absl::Status Move(const fs::path& from, const fs::path& to) {
    const std::shared_ptr<Folder> folder = FolderAt(from);
    JAGFEED_RETURN_IF_ERROR(folder->Rename(to));
    folders_.erase(from);
    folders_[to] = folder;
    return SyncFolder(root_);
  }

  const fs::path root_;
  const std::optional<FileLock> lock_;
  std::atomic<bool> half_renamed_ = false;
  std::map<fs::path, std::weak_ptr<Folder>> folders_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Volume>> OpenDiskVolume(const fs::path& root) {
  std::error_code error;
  const fs::path absolute = fs::absolute(root, error);
  JAGFEED_RETURN_IF_ERROR(Check(error, "find", root));
  JAGFEED_RETURN_IF_ERROR(MakeFolders(absolute, kPrivateFolder));
  JAGFEED_ASSIGN_OR_RETURN(auto lock, LockFile(absolute / "jagfeed.lock"));
  auto volume = std::make_unique<DiskVolume>(absolute, std::move(lock));
  JAGFEED_RETURN_IF_ERROR(volume->Recover());
  return volume;
}

absl::StatusOr<std::unique_ptr<Volume>> OpenReadOnlyVolume(
    const fs::path& root) {
  return std::make_unique<DiskVolume>(root, /*lock=*/std::nullopt);
}

absl::StatusOr<FileLock> LockFile(const fs::path& path) {
  FileLock lock;
  JAGFEED_ASSIGN_OR_RETURN(
      lock.file, DiskFile::Create(std::make_shared<Folder>(path.parent_path()),
                                  path.filename(), O_RDWR | O_CREAT));
  JAGFEED_ASSIGN_OR_RETURN(lock.lease, lock.file->Open());
  if (flock(lock.lease->get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return Check(LastError(), "lock", path);
  return FailedPrecondition("another server holds ", Quoted(path.string()));
}

}  // namespace jagfeed
