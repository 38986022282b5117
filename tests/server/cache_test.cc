#include "jagfeed/server/cache.h"

#include "testing.h"

namespace jagfeed::server {
namespace {

struct Held {
  std::vector<Buffer> memory() const { return {buffer}; }
  Buffer buffer;
};

class CacheTest : public testing::Test {
 protected:
  // Returns whether it had to be made.
  bool Make(uint64_t key, const Buffer& buffer,
            std::optional<Digest> series = {}) {
    bool made = false;
    Must(cache_.GetOrMake<Held>(
        {key}, {std::to_string(key)},
        [&] {
          made = true;
          return Held{buffer};
        },
        series));
    return made;
  }
  static Buffer Sized(int64_t bytes) { return Must(Buffer::Allocate(bytes)); }

  Cache cache_{100};
};

TEST_F(CacheTest, DropsWhatWentUnusedLongest) {
  Make(1, Sized(40));
  Make(2, Sized(40));
  EXPECT_FALSE(Make(1, {}));
  Make(3, Sized(40));
  EXPECT_FALSE(Make(1, {}));
  EXPECT_TRUE(Make(2, {}));
}

TEST_F(CacheTest, CountsASharedBufferOnce) {
  const Buffer shared = Sized(90);
  for (const uint64_t key : {1, 2, 3}) Make(key, shared);
  EXPECT_FALSE(Make(1, {}));
}

TEST_F(CacheTest, KeepsOnlyTheLatestOfASeries) {
  Make(0, {});
  for (uint64_t epoch = 1; epoch <= 5; ++epoch) Make(epoch, {}, Digest{7});
  EXPECT_FALSE(Make(0, {}));
  EXPECT_FALSE(Make(2, {}));
  EXPECT_TRUE(Make(1, {}));
}

TEST_F(CacheTest, ForgetsADataset) {
  Make(1, Sized(1));
  Make(2, Sized(1));
  cache_.Forget("1");
  // Nor does it keep what a call that was under way makes afterwards.
  EXPECT_TRUE(Make(1, {}));
  EXPECT_TRUE(Make(1, {}));
  EXPECT_FALSE(Make(2, {}));
  cache_.Welcome("1");
  EXPECT_TRUE(Make(1, {}));
  EXPECT_FALSE(Make(1, {}));
}

}  // namespace
}  // namespace jagfeed::server
