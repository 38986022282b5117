#include "jagfeed/core/base/hash.h"

#include <unistd.h>

#include <cstdlib>

#define XXH_INLINE_ALL
#include <xxhash.h>
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace jagfeed {

uint64_t Hash(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Digest DigestOf(Bytes bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {.low = hash.low64, .high = hash.high64};
}

std::string RandomId() {
  std::array<uint64_t, 2> words = {};
  // Without randomness, tickets could be guessed.
  if (getentropy(words.data(), sizeof words) != 0) std::abort();
  return absl::StrFormat("%016x%016x", words[0], words[1]);
}

bool IsRandomId(const std::string& text) {
  return text.size() == 32 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

}  // namespace jagfeed
