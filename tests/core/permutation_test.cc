#include "jagfeed/core/view/permutation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "testing.h"

namespace jagfeed {
namespace {

using testing::ElementsAre;

std::vector<int64_t> Start(int64_t size, uint64_t key, int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  Permutation(size, key).Apply(order);
  return order;
}

// Pearson's test, which allows five standard deviations either way.
template <typename Outcome>
void ExpectUniform(const std::map<Outcome, int>& counts, int outcomes) {
  double total = 0;
  for (const auto& [outcome, count] : counts) total += count;
  double statistic = -total;
  for (const auto& [outcome, count] : counts) {
    statistic += static_cast<double>(count) * count / (total / outcomes);
  }
  EXPECT_NEAR(statistic, outcomes - 1, 5 * std::sqrt(2 * (outcomes - 1)));
}

TEST(PermutationTest, HasEveryValueOnce) {
  for (const int64_t size : {0, 1, 2, 7, 4096, 4097, 8191, 8192, 100'003}) {
    std::vector<int64_t> order = Start(size, /*key=*/size, size);
    std::ranges::sort(order);
    for (int64_t i = 0; i < size; ++i) ASSERT_EQ(order[i], i) << size;
  }
}

// Saved cursors rely on these. If they must change, so must kPlanVersion.
TEST(PermutationTest, IsPinned) {
  EXPECT_THAT(Start(10, 1, 5), ElementsAre(7, 4, 6, 3, 1));
  EXPECT_THAT(Start(1'000'000, 1, 4),
              ElementsAre(906587, 564679, 157391, 362813));
  EXPECT_THAT(Start(int64_t{1} << 40, 1, 2),
              ElementsAre(812156941107, 486814364913));
}

TEST(PermutationTest, GivesEverySmallOrderEqually) {
  for (const auto& [size, orders] : {std::pair(2, 2), {3, 6}, {5, 120}}) {
    std::map<std::vector<int64_t>, int> counts;
    for (int key = 0; key < 12'000; ++key) {
      ++counts[Start(size, Mix(key, 0), size)];
    }
    ExpectUniform(counts, orders);
  }
}

// The smallest size with a Feistel network is where it would be weakest.
TEST(PermutationTest, PlacesRelatedPositionsIndependently) {
  constexpr int64_t kSize = 4097;
  for (const int64_t other : {1, 64, 4096}) {
    std::map<int64_t, int> distances;
    std::map<std::pair<int64_t, int64_t>, int> regions;
    for (int key = 0; key < 40'000; ++key) {
      std::array<int64_t, 2> pair = {0, other};
      Permutation(kSize, Mix(key, 0)).Apply(pair);
      ++distances[(pair[1] - pair[0] + kSize) % kSize];
      ++regions[{pair[0] / 241, pair[1] / 241}];  // 4097 is 17 times 241.
    }
    ExpectUniform(distances, kSize - 1);
    ExpectUniform(regions, 17 * 17);
  }
}

TEST(PermutationTest, LeavesNoPatternWithinOneOrder) {
  constexpr int64_t kSize = 1 << 17;
  const std::vector<int64_t> order = Start(kSize, /*key=*/3, kSize);
  std::map<std::pair<int64_t, int64_t>, int> high_bits;
  std::map<std::pair<int64_t, int64_t>, int> low_bits;
  for (int64_t i = 0; i < kSize; i += 2) {
    ++high_bits[{order[i] >> 12, order[i + 1] >> 12}];
    ++low_bits[{order[i] % 32, order[i + 1] % 32}];
  }
  ExpectUniform(high_bits, 1024);
  ExpectUniform(low_bits, 1024);
}

}  // namespace
}  // namespace jagfeed
