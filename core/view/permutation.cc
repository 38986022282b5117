#include "jagfeed/core/view/permutation.h"

#include <bit>
#include <numeric>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/vectorized.h"

namespace jagfeed {
namespace {

// On halves of just a few bits, a Feistel network is measurably uneven.
constexpr int64_t kLargestTable = 4096;

// The round function: Wellons's "lowbias32" hash. It keeps to 32 bits so that
// a vector register holds eight positions.
inline uint32_t Scramble(uint32_t half, uint32_t key) {
  uint32_t x = half ^ key;
  x = (x ^ (x >> 16)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

}  // namespace

Permutation::Permutation(int64_t size, uint64_t key) : size_(size) {
  if (size <= kLargestTable) {
    table_.resize(size);
    std::iota(table_.begin(), table_.end(), 0);
    for (int64_t i = size - 1; i > 0; --i) {
      std::swap(table_[i], table_[Mix(key, i) % (i + 1)]);
    }
    return;
  }
  width_bits_ = static_cast<int>(std::bit_width<uint64_t>(size)) / 2;
  height_ = CeilDivide(size, int64_t{1} << width_bits_);
  for (int round = 0; round < kRounds; ++round) keys_[round] = Mix(key, round);
}

// Each round shifts one coordinate by a hash of the other, which can be undone,
// so the whole is a permutation of the grid.
JAGFEED_VECTORIZED void Permutation::Encipher(std::span<int64_t> values) const {
  const int bits = width_bits_;
  const uint32_t mask = (uint32_t{1} << bits) - 1;
  const uint32_t height = height_;
  const std::array keys = keys_;
  for (int64_t& value : values) {
    auto y = static_cast<uint32_t>(value >> bits);
    auto x = static_cast<uint32_t>(value) & mask;
    for (int round = 0; round < kRounds; round += 2) {
      y += (uint64_t{Scramble(x, keys[round])} * height) >> 32;
      y -= y >= height ? height : 0;
      x = (x + Scramble(y, keys[round + 1])) & mask;
    }
    value = (int64_t{y} << bits) | x;
  }
}

void Permutation::Apply(std::span<int64_t> positions) const {
  if (size_ <= kLargestTable) {
    for (int64_t& position : positions) position = table_[position];
    return;
  }
  Encipher(positions);
  // The grid's last line may overhang. Following the cycle leads back inside.
  for (int64_t& position : positions) {
    while (position >= size_) Encipher({&position, 1});
  }
}

}  // namespace jagfeed
