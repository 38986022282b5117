#ifndef JAGFEED_CORE_STORE_APPEND_FILE_H_
#define JAGFEED_CORE_STORE_APPEND_FILE_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "jagfeed/core/store/file.h"

namespace jagfeed {

// A file that grows at its end and is read through a mapping. When it outgrows
// the mapping, a larger one is made; holders of the old one are not disturbed.
// Sync and file may run beside other calls; the caller serialises the
// rest.
class AppendFile {
 public:
  AppendFile() = default;
  explicit AppendFile(std::shared_ptr<File> file) : file_(std::move(file)) {}

  // Takes the first `size` bytes of an existing file as its contents, and
  // changes nothing. DATA_LOSS if the file is shorter.
  absl::Status Adopt(int64_t size);

  absl::Status Append(Bytes bytes);
  // Forgets the bytes from `size` on, and frees their space, unless it is
  // reserved.
  absl::Status Rewind(int64_t size);
  // A smaller reservation than the last takes effect at the next Rewind.
  absl::Status Reserve(int64_t size);
  absl::Status Sync() const { return file_->Sync(); }

  const File& file() const { return *file_; }

  int64_t size() const { return size_; }
  // Covers size() bytes.
  const std::shared_ptr<const std::byte>& mapping() const { return mapping_; }

 private:
  absl::Status MapAtLeast(int64_t size);

  std::shared_ptr<File> file_;
  int64_t size_ = 0;
  int64_t reserved_ = 0;
  std::shared_ptr<const std::byte> mapping_;
  int64_t mapped_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_APPEND_FILE_H_
