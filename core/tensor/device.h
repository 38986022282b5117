#ifndef JAGFEED_CORE_TENSOR_DEVICE_H_
#define JAGFEED_CORE_TENSOR_DEVICE_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/base/bytes.h"

namespace jagfeed {

// The host, or a GPU as the process that uses it numbers them.
struct Device {
  static constexpr int kCurrent = -1;  // The calling thread's GPU.

  // "cpu", "cuda" or "cuda:N".
  static absl::StatusOr<Device> Parse(absl::string_view text);
  static Device Cuda(int ordinal = kCurrent) { return {true, ordinal}; }

  std::string ToString() const;

  friend bool operator==(const Device&, const Device&) = default;

  bool is_gpu = false;
  int ordinal = 0;
};

// Memory on a GPU, which work in flight may still be filling. Thread-safe.
class GpuMemory {
 public:
  virtual ~GpuMemory() = default;

  virtual Device device() const = 0;

  // Call this for each cudaStream_t that will use the memory. The stream then
  // waits until it is filled, and its release waits for the stream's work. So
  // the stream must outlive the memory.
  virtual absl::Status UseOn(void* stream) = 0;

  // Copies a part to the host, once it is filled.
  virtual absl::Status Download(Bytes part, std::byte* to) const = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_DEVICE_H_
