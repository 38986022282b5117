#include "jagfeed/core/collate/run_list.h"

#include <numeric>

#include "testing.h"

namespace jagfeed {
namespace {

class RunListTest : public testing::Test {
 protected:
  RunListTest() {
    std::iota(stored_.begin(), stored_.end(), 0);
    RunWriter writer({regions_[0]});
    const std::byte* data = AsBytes(stored_).data();
    writer.Refer({data + 8, 8});
    writer.Write(AsBytes(std::array<int32_t, 2>{-1, -2}));
    writer.Refer({data + 60, 4, std::array{Loop{2, -8}, Loop{2, -24}}});
    std::vector<int64_t> block(13);
    CopyingSink sink(std::as_writable_bytes(std::span(block)));
    writer.Flush(sink);
    EXPECT_TRUE(sink.filled());
    words_.assign(block.begin() + 2, block.end() - 1);
    literals_ = Must(Buffer::Copy(AsBytes(std::span(block).last(1))));
  }

  bool Load(std::span<const int64_t> words) {
    list_.Reset(regions_, sizeof(int32_t), kBytes);
    return list_.Add(words, literals_) && list_.missing() == 0;
  }

  std::vector<int32_t> Play(int64_t first, int64_t end) const {
    std::vector<int32_t> values((end - first) / 4);
    CopyingSink sink(std::as_writable_bytes(std::span(values)));
    Must(list_.Play(first, end, sink));
    EXPECT_TRUE(sink.filled());
    return values;
  }

  static constexpr int64_t kBytes = 32;
  std::vector<int32_t> stored_ = std::vector<int32_t>(16);
  const std::array<Region, 1> regions_ = {{{AsBytes(stored_)}}};
  std::vector<int64_t> words_;
  Buffer literals_;
  RunList list_;
};

TEST_F(RunListTest, PlaysWhatWasWritten) {
  ASSERT_TRUE(Load(words_));
  EXPECT_THAT(Play(0, kBytes),
              testing::ElementsAre(2, 3, -1, -2, 15, 13, 9, 7));
  EXPECT_THAT(Play(4, 12), testing::ElementsAre(3, -1));
}

// ASan sees any read outside the region.
TEST_F(RunListTest, RefusesOrSurvivesAnyDamage) {
  Random random(0);
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::vector<int64_t> words = words_;
    for (int64_t changes = random.Between(1, 3); changes > 0; --changes) {
      int64_t& word = words[random.Between(0, std::ssize(words) - 1)];
      word ^= round % 2 == 0
                  ? random.Between(-70, 70)
                  : static_cast<int64_t>(uint64_t{1} << random.Between(0, 63));
    }
    if (Load(words)) {
      EXPECT_THAT(Play(0, kBytes), testing::Each(testing::AllOf(
                                       testing::Ge(-2), testing::Lt(16))));
    } else {
      ++refused;
    }
  }
  EXPECT_GT(refused, 15'000);
}

}  // namespace
}  // namespace jagfeed
