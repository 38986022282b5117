#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/store/volume.h"

namespace jagfeed {
namespace {

namespace fs = std::filesystem;

// The root may hold a user's own files too, so ours carry these extensions.
constexpr const char* kPublished = ".jagfeed";
constexpr const char* kTemporary = ".jagfeed-tmp";
constexpr const char* kSuccessor = ".jagfeed-next";

constexpr mode_t kPrivateFile = 0600;
constexpr mode_t kPrivateFolder = 0700;

absl::Status Check(std::error_code error, const char* action,
                   const fs::path& path) {
  if (!error) return absl::OkStatus();
  return SystemFailure(error.value(), "cannot ", action, " ",
                       Quoted(path.string()));
}

std::error_code LastError() { return {errno, std::generic_category()}; }

// What recovery would cut off or sync is left to the process that writes.
class ReadOnlyFile final : public File {
 public:
  using File::File;

  absl::Status Sync() override { return absl::OkStatus(); }
  absl::Status Truncate(int64_t /*size*/) override { return absl::OkStatus(); }

 private:
  absl::Status Protect() const override {
    return FailedPrecondition("other users may write ", name());
  }
};

template <typename Kind = File>
absl::StatusOr<std::shared_ptr<File>> OpenFile(const fs::path& path,
                                               int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, kPrivateFile);
  if (descriptor < 0) return Check(LastError(), "open", path);
  return std::make_shared<Kind>(Descriptor(descriptor),
                                path.filename().string());
}

// Makes the creation, renaming and removal of its entries durable.
absl::Status SyncFolder(const fs::path& path) {
  JAGFEED_ASSIGN_OR_RETURN(const auto folder,
                           OpenFile(path, O_RDONLY | O_DIRECTORY));
  return folder->Sync();
}

absl::Status MakeFolders(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error)) return absl::OkStatus();
  JAGFEED_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  fs::create_directory(path, error);
  JAGFEED_RETURN_IF_ERROR(Check(error, "create", path));
  return SyncFolder(path.parent_path());
}

// A dataset is built, and taken apart, under a temporary name. So a crash
// leaves it whole or absent.
class DiskVolume final : public Volume {
 public:
  // Without the lock, it is read-only.
  DiskVolume(fs::path root, std::shared_ptr<File> lock)
      : root_(std::move(root)), lock_(std::move(lock)) {}

  bool read_only() const override { return lock_ == nullptr; }

  absl::StatusOr<std::vector<std::string>> List() override {
    return Find(kPublished);
  }

  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& dataset,
                                             const std::string& file) override {
    const fs::path path = Folder(dataset, kPublished) / file;
    return read_only() ? OpenFile<ReadOnlyFile>(path, O_RDONLY)
                       : OpenFile(path, O_RDWR);
  }

  absl::StatusOr<std::shared_ptr<File>> Create(
      const std::string& dataset, const std::string& file) override {
    const fs::path folder = Folder(dataset, kTemporary);
    if (mkdir(folder.c_str(), kPrivateFolder) != 0 && errno != EEXIST) {
      return Check(LastError(), "create", folder);
    }
    return OpenFile(folder / file, O_RDWR | O_CREAT | O_TRUNC);
  }

  absl::Status Publish(const std::string& dataset) override {
    JAGFEED_RETURN_IF_ERROR(SyncFolder(Folder(dataset, kTemporary)));
    return Move(Folder(dataset, kTemporary), Folder(dataset, kPublished));
  }

  absl::Status Abandon(const std::string& dataset) override {
    std::error_code error;
    fs::remove_all(Folder(dataset, kTemporary), error);
    return Check(error, "remove", Folder(dataset, kTemporary));
  }

  absl::Status Remove(const std::string& dataset) override {
    const absl::Status moved =
        Move(Folder(dataset, kPublished), Folder(dataset, kTemporary));
    // Someone may have removed it by hand.
    return moved.ok() || absl::IsNotFound(moved) ? Abandon(dataset) : moved;
  }

  // Network file systems cannot exchange two folders. So this first step
  // decides, and Recover finishes after a crash.
  absl::Status Rename(const std::string& from, const std::string& to) override {
    JAGFEED_RETURN_IF_ERROR(
        Move(Folder(from, kPublished), Folder(to, kSuccessor)));
    return Succeed(to);
  }

  absl::Status Recover() {
    JAGFEED_ASSIGN_OR_RETURN(const auto leftovers, Find(kTemporary));
    for (const std::string& dataset : leftovers) {
      JAGFEED_RETURN_IF_ERROR(Abandon(dataset));
    }
    JAGFEED_ASSIGN_OR_RETURN(const auto successors, Find(kSuccessor));
    for (const std::string& dataset : successors) {
      JAGFEED_RETURN_IF_ERROR(Succeed(dataset));
    }
    return absl::OkStatus();
  }

 private:
  fs::path Folder(const std::string& dataset, const char* extension) const {
    return root_ / (dataset + extension);
  }

  absl::Status Succeed(const std::string& dataset) {
    JAGFEED_RETURN_IF_ERROR(Remove(dataset));
    return Move(Folder(dataset, kSuccessor), Folder(dataset, kPublished));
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

  absl::Status Move(const fs::path& from, const fs::path& to) const {
    std::error_code error;
    fs::rename(from, to, error);
    JAGFEED_RETURN_IF_ERROR(Check(error, "rename", from));
    return SyncFolder(root_);
  }

  const fs::path root_;
  const std::shared_ptr<File> lock_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Volume>> OpenDiskVolume(const fs::path& root) {
  std::error_code error;
  const fs::path absolute = fs::absolute(root, error);
  JAGFEED_RETURN_IF_ERROR(Check(error, "find", root));
  JAGFEED_RETURN_IF_ERROR(MakeFolders(absolute));
  JAGFEED_ASSIGN_OR_RETURN(auto lock, LockFile(absolute / "jagfeed.lock"));
  auto volume = std::make_unique<DiskVolume>(absolute, std::move(lock));
  JAGFEED_RETURN_IF_ERROR(volume->Recover());
  return volume;
}

absl::StatusOr<std::unique_ptr<Volume>> OpenReadOnlyVolume(
    const fs::path& root) {
  return std::make_unique<DiskVolume>(root, /*lock=*/nullptr);
}

absl::StatusOr<std::shared_ptr<File>> LockFile(const fs::path& path) {
  const int descriptor =
      open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kPrivateFile);
  if (descriptor < 0) return Check(LastError(), "open", path);
  auto file =
      std::make_shared<File>(Descriptor(descriptor), path.filename().string());
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) return Check(LastError(), "lock", path);
  return FailedPrecondition("another server holds ", Quoted(path.string()));
}

}  // namespace jagfeed
