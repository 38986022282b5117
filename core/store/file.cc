#include "jagfeed/core/store/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "jagfeed/core/base/status.h"

namespace jagfeed {

File::File(Descriptor descriptor, std::string name)
    : descriptor_(std::move(descriptor)), name_(std::move(name)) {}

absl::Status File::Write(int64_t offset, Bytes bytes) {
  constexpr int64_t kStretch = 4 * kHugePage;
  const int64_t first_stretch = offset / kStretch;
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_.get(), bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return Failure("write");
    bytes = bytes.subspan(written);
    offset += written;
  }
  // Sets the disk to work on what is complete, while more is still arriving.
  // Sync reports any failure.
  if (const int64_t stretches = offset / kStretch - first_stretch;
      stretches > 0) {
    sync_file_range(descriptor_.get(), first_stretch * kStretch,
                    stretches * kStretch, SYNC_FILE_RANGE_WRITE);
  }
  return absl::OkStatus();
}

absl::Status File::Sync() {
  return fdatasync(descriptor_.get()) == 0 ? absl::OkStatus() : Failure("sync");
}

absl::Status File::Truncate(int64_t size) {
  return ftruncate(descriptor_.get(), size) == 0 ? absl::OkStatus()
                                                 : Failure("truncate");
}

absl::Status File::Reserve(int64_t size) {
  if (size == 0) return absl::OkStatus();
  // Left to itself, fallocate would fill the disk before it failed. Memory
  // files report no blocks at all.
  struct statvfs disk = {};
  if (fstatvfs(descriptor_.get(), &disk) == 0 && disk.f_blocks > 0 &&
      size / disk.f_frsize > disk.f_bavail) {
    return ResourceExhausted("cannot reserve ", size, " bytes: the disk has ",
                             disk.f_bavail * disk.f_frsize, " free");
  }
  // A reservation is a hint, which some file systems do not take.
  if (fallocate(descriptor_.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      errno != EOPNOTSUPP) {
    return Failure("reserve space for");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> File::Size() const {
  struct stat info = {};
  if (fstat(descriptor_.get(), &info) != 0) return Failure("measure");
  return info.st_size;
}

absl::StatusOr<std::shared_ptr<const std::byte>> File::Map(
    int64_t capacity) const {
  JAGFEED_ASSIGN_OR_RETURN(const auto mapping, MapAlone(capacity));
  const auto both = std::make_shared<
      std::pair<std::shared_ptr<const File>, std::shared_ptr<const std::byte>>>(
      shared_from_this(), mapping);
  return std::shared_ptr<const std::byte>(both, mapping.get());
}

absl::StatusOr<std::shared_ptr<const std::byte>> File::MapAlone(
    int64_t capacity, int64_t offset) const {
  // Huge pages can be mapped only at an address that is aligned like them.
  size_t room = capacity + kHugePage;
  void* const reserved =
      mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return Failure("map");
  const std::shared_ptr<void> owner(reserved,
                                    [room](void* all) { munmap(all, room); });
  void* address = reserved;
  std::align(kHugePage, capacity, address, room);
  if (mmap(address, capacity, PROT_READ, MAP_SHARED | MAP_FIXED,
           descriptor_.get(), offset) == MAP_FAILED) {
    return Failure("map");
  }
  return std::shared_ptr<const std::byte>(owner,
                                          static_cast<std::byte*>(address));
}

absl::StatusOr<Descriptor> File::OpenReadOnly() const {
  struct stat info = {};
  if (fstat(descriptor_.get(), &info) != 0) return Failure("share");
  // Memory files start out open to all, and so may files that were copied in.
  if ((info.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    JAGFEED_RETURN_IF_ERROR(Protect());
  const std::string path = absl::StrCat("/proc/self/fd/", descriptor_.get());
  Descriptor reopened(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!reopened.valid()) return Failure("share");
  return reopened;
}

absl::Status File::Protect() const {
  return fchmod(descriptor_.get(), S_IRUSR | S_IWUSR) == 0 ? absl::OkStatus()
                                                           : Failure("protect");
}

absl::Status File::Failure(const char* action) const {
  const int error = errno;
  return SystemFailure(error, "cannot ", action, " ", name_);
}

}  // namespace jagfeed
