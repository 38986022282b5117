#include "jagfeed/core/store/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <fstream>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

// Linux limits a process's mappings. Files leave some of them free, because
// without any the process could not even start a thread or allocate memory.
std::atomic<int64_t>& MappingsLeft() {
  static std::atomic<int64_t> left = [] {
    int64_t limit = 65530;
    std::ifstream("/proc/sys/vm/max_map_count") >> limit;
    return limit - limit / 16;
  }();
  return left;
}

}  // namespace

File::File(Descriptor descriptor, std::string name)
    : descriptor_(std::make_shared<Descriptor>(std::move(descriptor))),
      name_(std::move(name)) {}

absl::Status File::Write(int64_t offset, Bytes bytes) {
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  constexpr int64_t kStretch = 4 * kHugePage;
  const int64_t first_stretch = offset / kStretch;
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(lease->get(), bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return Failure("write");
    bytes = bytes.subspan(written);
    offset += written;
  }
  // Sets the disk to work on what is complete, while more is still arriving.
  // Sync reports any failure.
  if (const int64_t stretches = offset / kStretch - first_stretch;
      stretches > 0) {
    sync_file_range(lease->get(), first_stretch * kStretch,
                    stretches * kStretch, SYNC_FILE_RANGE_WRITE);
  }
  return absl::OkStatus();
}

absl::Status File::Sync() {
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  return fdatasync(lease->get()) == 0 ? absl::OkStatus() : Failure("sync");
}

absl::Status File::Truncate(int64_t size) {
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  return ftruncate(lease->get(), size) == 0 ? absl::OkStatus()
                                            : Failure("truncate");
}

absl::Status File::Reserve(int64_t size) {
  if (size == 0) return absl::OkStatus();
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  // Left to itself, fallocate would fill the disk before it failed. Memory
  // files report no blocks at all.
  struct statvfs disk = {};
  if (fstatvfs(lease->get(), &disk) == 0 && disk.f_blocks > 0 &&
      size / disk.f_frsize > disk.f_bavail) {
    return ResourceExhausted("cannot reserve ", size, " bytes: the disk has ",
                             disk.f_bavail * disk.f_frsize, " free");
  }
  // A reservation is a hint, which some file systems do not take.
  if (fallocate(lease->get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      errno != EOPNOTSUPP) {
    return Failure("reserve space for");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> File::Size() const {
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  struct stat info = {};
  if (fstat(lease->get(), &info) != 0) return Failure("measure");
  return info.st_size;
}

absl::StatusOr<File::Stamp> File::TakeStamp() const {
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  struct stat info = {};
  if (fstat(lease->get(), &info) != 0) return Failure("measure");
  return Stamp{static_cast<int64_t>(info.st_dev),
               static_cast<int64_t>(info.st_ino), info.st_size,
               info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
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
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  if (MappingsLeft() <= 0) {
    return ResourceExhausted(
        "cannot map ", name_,
        ": the process has all the files that vm.max_map_count allows");
  }
  // Huge pages can be mapped only at an address that is aligned like them. So
  // this reserves more than it needs, and gives back both ends.
  const int64_t size = RoundUp(capacity, sysconf(_SC_PAGESIZE));
  void* const reserved = mmap(nullptr, size + kHugePage, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return Failure("map");
  const auto before =
      static_cast<int64_t>(-reinterpret_cast<uintptr_t>(reserved) % kHugePage);
  std::byte* const address = static_cast<std::byte*>(reserved) + before;
  if (before > 0) munmap(reserved, before);
  munmap(address + size, kHugePage - before);

  --MappingsLeft();
  std::shared_ptr<const std::byte> mapping(address, [size](std::byte* all) {
    munmap(all, size);
    ++MappingsLeft();
  });
  if (mmap(address, size, PROT_READ, MAP_SHARED | MAP_FIXED, lease->get(),
           offset) == MAP_FAILED) {
    return Failure("map");
  }
  return mapping;
}

absl::StatusOr<Descriptor> File::OpenReadOnly() const {
  JAGFEED_ASSIGN_OR_RETURN(const Lease lease, Open());
  struct stat info = {};
  if (fstat(lease->get(), &info) != 0) return Failure("share");
  // Memory files start out open to all, and so may files that were copied in.
  if ((info.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    JAGFEED_RETURN_IF_ERROR(Protect(*lease));
  const std::string path = absl::StrCat("/proc/self/fd/", lease->get());
  Descriptor reopened(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!reopened.valid()) return Failure("share");
  return reopened;
}

absl::Status File::Protect(const Descriptor& descriptor) const {
  return fchmod(descriptor.get(), S_IRUSR | S_IWUSR) == 0 ? absl::OkStatus()
                                                          : Failure("protect");
}

absl::Status File::Failure(const char* action) const {
  const int error = errno;
  return SystemFailure(error, "cannot ", action, " ", name_);
}

}  // namespace jagfeed
