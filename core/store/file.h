#ifndef JAGFEED_CORE_STORE_FILE_H_
#define JAGFEED_CORE_STORE_FILE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/bytes.h"
#include "jagfeed/core/base/descriptor.h"

namespace jagfeed {

// A file, on disk or in memory. Every change goes through a virtual method, so
// that a Volume can count bytes, and a test can inject faults. Sync and the
// const methods may run beside other calls; the caller serialises the rest.
class File : public std::enable_shared_from_this<File> {
 public:
  // Keeps a file open. A file on disk has a descriptor only while it is leased,
  // so that idle datasets use none. Hold a lease from a write to its Sync,
  // because some file systems report a failed write only to the same
  // descriptor.
  using Lease = std::shared_ptr<const Descriptor>;
  // Differs once the file has been changed or replaced.
  using Stamp = std::array<int64_t, 5>;

  // A file that stays open. `name` is for messages.
  File(Descriptor descriptor, std::string name);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  virtual absl::Status Write(int64_t offset, Bytes bytes);
  virtual absl::Status Sync();
  // Cuts the file to `size`, and gives up any reservation past that.
  virtual absl::Status Truncate(int64_t size);
  // Sets space aside for the first `size` bytes, without changing Size().
  virtual absl::Status Reserve(int64_t size);

  virtual absl::StatusOr<Lease> Open() const { return descriptor_; }
  // Returns NOT_FOUND if someone has removed, moved or replaced the file.
  virtual absl::Status CheckInPlace() const { return absl::OkStatus(); }

  absl::StatusOr<int64_t> Size() const;
  absl::StatusOr<Stamp> TakeStamp() const;

  // Maps `capacity` bytes read-only. That may pass the end of the file; bytes
  // there become readable as they are written. The result keeps this object
  // alive.
  absl::StatusOr<std::shared_ptr<const std::byte>> Map(int64_t capacity) const;

  // The same, from `offset` on, and this object may be destroyed meanwhile.
  absl::StatusOr<std::shared_ptr<const std::byte>> MapAlone(
      int64_t capacity, int64_t offset = 0) const;

  // A descriptor that cannot write. Nor can another user open the file for
  // writing by way of it.
  absl::StatusOr<Descriptor> OpenReadOnly() const;

  const std::string& name() const { return name_; }

 protected:
  // Keeps other users from the file.
  virtual absl::Status Protect(const Descriptor& descriptor) const;

 private:
  // The status for errno.
  absl::Status Failure(const char* action) const;

  const Lease descriptor_;
  const std::string name_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_FILE_H_
