#ifndef JAGFEED_CORE_VIEW_PERMUTATION_H_
#define JAGFEED_CORE_VIEW_PERMUTATION_H_

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace jagfeed {

// A random order of [0, size) that depends only on the key, and can be computed
// at any position in constant time and space. Saved cursors rely on its exact
// output: a change needs a new kPlanVersion. Immutable.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t key);

  // Replaces each position, which must be in range, with the value there.
  void Apply(std::span<int64_t> positions) const;

 private:
  // Enough that tests of pairs and of runs find no pattern.
  static constexpr int kRounds = 6;

  void Encipher(std::span<int64_t> values) const;

  int64_t size_;
  // A small order is a table, from a Fisher-Yates shuffle.
  std::vector<uint16_t> table_;
  // A large one is a Feistel network on a grid with at least `size` places.
  uint32_t height_ = 0;
  int width_bits_ = 0;
  std::array<uint32_t, kRounds> keys_ = {};
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_PERMUTATION_H_
