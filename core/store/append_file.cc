#include "jagfeed/core/store/append_file.h"

#include <algorithm>

#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::Status AppendFile::Adopt(int64_t size) {
  JAGFEED_ASSIGN_OR_RETURN(const int64_t actual, file_->Size());
  if (size < 0 || actual < size) {
    return DataLoss("file ", file_->name(), " has ", actual,
                    " bytes, and should have ", size);
  }
  size_ = size;
  return MapAtLeast(size);
}

absl::Status AppendFile::Append(Bytes bytes) {
  JAGFEED_RETURN_IF_ERROR(file_->Write(size_, bytes));
  size_ += std::ssize(bytes);
  return MapAtLeast(size_);
}

absl::Status AppendFile::Rewind(int64_t size) {
  size_ = size;
  JAGFEED_RETURN_IF_ERROR(file_->Truncate(size));
  return reserved_ > size ? file_->Reserve(reserved_) : absl::OkStatus();
}

absl::Status AppendFile::Reserve(int64_t size) {
  JAGFEED_RETURN_IF_ERROR(file_->Reserve(size));
  reserved_ = size;
  return MapAtLeast(size);
}

absl::Status AppendFile::MapAtLeast(int64_t size) {
  if (size <= mapped_) return absl::OkStatus();
  // Address space is free, but each new mapping faults its pages in again.
  constexpr int64_t kSmallest = int64_t{16} << 20;
  const int64_t capacity = std::max(kSmallest, 2 * size);
  JAGFEED_ASSIGN_OR_RETURN(mapping_, file_->Map(capacity));
  mapped_ = capacity;
  return absl::OkStatus();
}

}  // namespace jagfeed
