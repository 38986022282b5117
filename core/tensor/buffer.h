#ifndef JAGFEED_CORE_TENSOR_BUFFER_H_
#define JAGFEED_CORE_TENSOR_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/bytes.h"

namespace jagfeed {

class MemoryBudget;

// A run of bytes. Copies share it, and the last one releases it.
class Buffer {
 public:
  static constexpr int64_t kAlignment = 64;

  Buffer() = default;
  Buffer(std::shared_ptr<std::byte> data, int64_t size)
      : data_(std::move(data)), size_(size) {}

  // Uninitialised and 64-byte aligned. Released buffers are pooled and reused,
  // because fresh memory costs a fault for every page, which is more than
  // filling it does. Thread-safe.
  static absl::StatusOr<Buffer> Allocate(int64_t size);
  static absl::StatusOr<Buffer> Copy(Bytes bytes);

  // What Allocate charges. At first its limit is all the memory that the
  // process may use. A refusal is transient unless the size alone is past the
  // limit.
  static MemoryBudget& Budget();
  // What Allocate charges for that size, which it rounds up.
  static int64_t Footprint(int64_t size);

  // Wraps memory that the caller keeps alive, to pass to code that only reads.
  static Buffer Borrow(Bytes bytes) {
    return {{std::shared_ptr<void>(), const_cast<std::byte*>(bytes.data())},
            std::ssize(bytes)};
  }

  // Precondition: it has that many.
  Buffer First(int64_t size) const { return {data_, size}; }

  std::byte* data() const { return data_.get(); }
  int64_t size() const { return size_; }

  template <typename T = std::byte>
  std::span<T> span() const {
    return {reinterpret_cast<T*>(data()), size_ / sizeof(T)};
  }

 private:
  std::shared_ptr<std::byte> data_;
  int64_t size_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_BUFFER_H_
