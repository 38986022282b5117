#include "jagfeed/core/store/disk_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

namespace fs = std::filesystem;

absl::Status PathFailure(const char* action, const fs::path& path) {
  const int error = errno;
  return SystemFailure(error, "cannot ", action, " ", Quoted(path.string()));
}

// Opens the file, and describes it in `info`.
absl::StatusOr<Descriptor> OpenIn(const Folder& folder, const std::string& name,
                                  int flags, struct stat& info) {
  return folder.WithPath(
      [&](const fs::path& parent) -> absl::StatusOr<Descriptor> {
        const fs::path path = parent / name;
        Descriptor opened(
            open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR));
        if (!opened.valid() || fstat(opened.get(), &info) != 0)
          return PathFailure("open", path);
        return opened;
      });
}

}  // namespace

absl::Status Folder::Rename(const fs::path& to) {
  const std::lock_guard lock(mutex_);
  if (std::rename(path_.c_str(), to.c_str()) != 0)
    return PathFailure("rename", path_);
  path_ = to;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<File>> DiskFile::Create(
    std::shared_ptr<const Folder> folder, const std::string& name, int flags) {
  struct stat info = {};
  JAGFEED_RETURN_IF_ERROR(OpenIn(*folder, name, flags, info).status());
  return std::shared_ptr<File>(new DiskFile(std::move(folder), name,
                                            (flags & O_ACCMODE) == O_RDONLY,
                                            {info.st_dev, info.st_ino}));
}

absl::StatusOr<File::Lease> DiskFile::Open() const {
  const std::lock_guard lock(mutex_);
  if (Lease lease = leased_.lock()) return lease;
  struct stat info = {};
  auto opened = OpenIn(*folder_, name(), read_only_ ? O_RDONLY : O_RDWR, info);
  if (!opened.ok() && !absl::IsNotFound(opened.status()))
    return opened.status();
  if (!opened.ok() || Inode(info.st_dev, info.st_ino) != inode_)
    return Displaced();
  Lease lease = std::make_shared<Descriptor>(*std::move(opened));
  leased_ = lease;
  return lease;
}

absl::Status DiskFile::CheckInPlace() const {
  return folder_->WithPath([this](const fs::path& parent) {
    const fs::path path = parent / name();
    struct stat info = {};
    if (stat(path.c_str(), &info) != 0)
      return errno == ENOENT ? Displaced() : PathFailure("find", path);
    return Inode(info.st_dev, info.st_ino) == inode_ ? absl::OkStatus()
                                                     : Displaced();
  });
}

absl::Status DiskFile::Sync() {
  return read_only_ ? absl::OkStatus() : File::Sync();
}

absl::Status DiskFile::Truncate(int64_t size) {
  return read_only_ ? absl::OkStatus() : File::Truncate(size);
}

absl::Status DiskFile::Protect(const Descriptor& descriptor) const {
  if (read_only_) return FailedPrecondition("other users may write ", name());
  return File::Protect(descriptor);
}

absl::Status DiskFile::Displaced() const {
  return NotFound("file ", name(),
                  " has been removed from the data directory, or replaced, "
                  "while the server ran");
}

}  // namespace jagfeed
