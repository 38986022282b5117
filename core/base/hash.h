// Hashes that are the same in every build. Stored files, shuffles and cursors
// depend on their exact values.

#ifndef JAGFEED_CORE_BASE_HASH_H_
#define JAGFEED_CORE_BASE_HASH_H_

#include <array>
#include <cstdint>
#include <string>
#include <type_traits>

#include "jagfeed/core/base/bytes.h"

namespace jagfeed {

// Folds `value` into `state`, with the finaliser of SplitMix64 (Steele, Lea
// and Flood). With a counter as the value, this is a random generator.
constexpr uint64_t Mix(uint64_t state, uint64_t value) {
  uint64_t x = state + (value + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// XXH3, 64 bits.
uint64_t Hash(Bytes bytes);

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  friend auto operator<=>(const Digest&, const Digest&) = default;
};

// XXH3, 128 bits: for where a collision would confuse two things.
Digest DigestOf(Bytes bytes);

// A digest of `digest` followed by the bytes of `more`.
template <typename T>
  requires std::has_unique_object_representations_v<T>
Digest Chain(Digest digest, const T& more) {
  return DigestOf(
      AsBytes(std::array{digest, DigestOf(AsBytes(std::span(&more, 1)))}));
}

// 128 random bits in hexadecimal.
std::string RandomId();
// Whether the text has the form that RandomId gives.
bool IsRandomId(const std::string& text);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_HASH_H_
