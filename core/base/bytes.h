// Views of raw bytes. Files and messages hold little-endian values.

#ifndef JAGFEED_CORE_BASE_BYTES_H_
#define JAGFEED_CORE_BASE_BYTES_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <ranges>
#include <span>

namespace jagfeed {

static_assert(std::endian::native == std::endian::little);

inline constexpr int64_t kHugePage = int64_t{2} << 20;

using Bytes = std::span<const std::byte>;

Bytes AsBytes(const std::ranges::contiguous_range auto& values) {
  return std::as_bytes(std::span(values));
}

// Reads a value from an address of any alignment.
template <typename T>
T Load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_BYTES_H_
