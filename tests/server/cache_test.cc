#include "jagfeed/server/cache.h"

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "testing.h"

namespace jagfeed::server {
namespace {

using std::chrono::milliseconds;

struct Held {
  std::vector<Buffer> memory() const {
    return buffer.size() > 0 ? std::vector{buffer} : std::vector<Buffer>();
  }
  Buffer buffer;
};

struct TestCaller final : Caller {
  bool Gone() const override { return gone; }
  void Wake() override { ++wakes; }
  bool gone = false;
  int wakes = 0;
};

class CacheTest : public testing::Test {
 protected:
  static constexpr int64_t kBlock = 1 << 20;

  CacheTest() {
    Buffer::Budget().set_limit(Buffer::Budget().used() + 3 * kBlock);
  }
  ~CacheTest() override { Buffer::Budget().set_limit(limit_); }

  // Returns whether it had to be made.
  bool Make(const Cache::Key& key, int64_t bytes = 0, milliseconds cost = {}) {
    bool made = false;
    last_ = nullptr;
    last_ = Must(cache_.GetOrMake<Held>(key, [&] {
      made = true;
      std::this_thread::sleep_for(cost);
      return Held{bytes > 0 ? Must(Buffer::Allocate(bytes)) : Buffer()};
    }));
    return made;
  }
  absl::Status Ask(const Cache::Key& key,
                   absl::FunctionRef<absl::Status()> make) {
    const auto made =
        cache_.GetOrMake<Held>(key, [&]() -> absl::StatusOr<Held> {
          JAGFEED_RETURN_IF_ERROR(make());
          return Held();
        });
    return made.status();
  }

  const int64_t limit_ = Buffer::Budget().limit();
  Cache cache_;
  std::shared_ptr<const Held> last_;
};

TEST_F(CacheTest, GivesUpTheCheapestWhenMemoryIsNeeded) {
  Make({{1}}, kBlock, milliseconds(400));
  Make({{2}}, kBlock);
  Make({{3}}, kBlock, milliseconds(400));
  Must(Buffer::Allocate(kBlock));
  EXPECT_FALSE(Make({{1}}));
  EXPECT_FALSE(Make({{3}}));
  EXPECT_TRUE(Make({{2}}));
}

TEST_F(CacheTest, KeepsWhatIsInUse) {
  Make({{1}}, 2 * kBlock);
  EXPECT_TRUE(IsTransient(Buffer::Allocate(2 * kBlock).status()));
  EXPECT_FALSE(Make({{1}}));
  last_ = nullptr;
  EXPECT_FALSE(IsTransient(Buffer::Allocate(limit_).status()));
  EXPECT_FALSE(Make({{1}})) << "nothing goes for a size that could never fit";
  last_ = nullptr;
  Must(Buffer::Allocate(2 * kBlock));
  EXPECT_TRUE(Make({{1}}));
}

TEST_F(CacheTest, QuickEntriesDoNotPushOutASlowOne) {
  Make({{0}}, 0, milliseconds(400));
  for (uint64_t key = 1; key < 3 * Cache::kMostEntries; ++key) Make({{key}});
  EXPECT_FALSE(Make({{0}}));
  size_t made_again = 0;
  for (uint64_t key = 1; key < 3 * Cache::kMostEntries; ++key)
    made_again += Make({{key}}) ? 1 : 0;
  EXPECT_GE(made_again, 2 * Cache::kMostEntries);
}

TEST_F(CacheTest, AnUploadOutlastsWhatTheServerCanMakeAgain) {
  Make({.digest = {1}, .uploaded = true}, kBlock);
  Make({{2}}, kBlock, milliseconds(50));
  last_ = nullptr;
  Must(Buffer::Allocate(2 * kBlock));
  EXPECT_FALSE(Make({.digest = {1}, .uploaded = true}));
  EXPECT_TRUE(Make({{2}}));
}

TEST_F(CacheTest, KeepsOnlyTheLatestOfASeries) {
  Make({{0}});
  for (uint64_t epoch = 1; epoch <= 5; ++epoch) Make({{epoch}, {}, Digest{7}});
  EXPECT_FALSE(Make({{0}}));
  EXPECT_FALSE(Make({{2}}));
  EXPECT_TRUE(Make({{1}}));
}

TEST_F(CacheTest, KeepsEachStoreApartAndOnlyWhileItIsThere) {
  cache_.AddStore("a");
  cache_.AddStore("b");
  EXPECT_TRUE(Make({{1}, {"a"}}));
  EXPECT_TRUE(Make({{1}, {"b"}}));
  cache_.RemoveStore("a");
  // Nor does it keep what a call that was under way makes afterwards.
  EXPECT_TRUE(Make({{1}, {"a"}}));
  EXPECT_TRUE(Make({{1}, {"a"}}));
  EXPECT_FALSE(Make({{1}, {"b"}}));
}

TEST_F(CacheTest, RemembersOnlyFailuresThatWouldRecur) {
  const auto fails_again = [this](const Cache::Key& key,
                                  const absl::Status& failure) {
    EXPECT_EQ(Ask(key, [&] { return failure; }), failure);
    return Ask(key, absl::OkStatus) == failure;
  };
  EXPECT_TRUE(fails_again({{1}}, InvalidArgument("a row is too long")));
  EXPECT_FALSE(fails_again({{2}}, ResourceExhausted("no room now")));
  EXPECT_FALSE(fails_again({{3}}, absl::CancelledError()));
  EXPECT_FALSE(fails_again({.digest = {4}, .uploaded = true},
                           InvalidArgument("another list came")));
}

TEST_F(CacheTest, WorkGoesOnUntilItsLastCallerHasGone) {
  const auto maker = std::make_shared<TestCaller>();
  const auto waiter = std::make_shared<TestCaller>();
  const CallerScope scope(maker);
  const absl::Status status = Ask({{1}}, [&] {
    {
      const CallerScope other(waiter);
      EXPECT_TRUE(IsPending(Ask({{1}}, absl::OkStatus)));
    }
    maker->gone = true;
    EXPECT_TRUE(CheckCallerPresent().ok());
    waiter->gone = true;
    return CheckCallerPresent();
  });
  EXPECT_TRUE(absl::IsCancelled(status));
}

TEST_F(CacheTest, WakesWhoeverWasTurnedAwayEvenAfterAFailure) {
  const auto waiter = std::make_shared<TestCaller>();
  Ask({{1}}, [&] {
    const CallerScope other(waiter);
    EXPECT_TRUE(IsPending(Within(Ask({{1}}, absl::OkStatus), "a part")));
    EXPECT_EQ(waiter->wakes, 0);
    return absl::CancelledError();
  }).IgnoreError();
  EXPECT_EQ(waiter->wakes, 1);
}

// A lost wake-up would hang this.
TEST_F(CacheTest, ConcurrentCallersAllGetTheirValuesUnderPressure) {
  struct Waiter final : Caller {
    bool Gone() const override { return false; }
    void Wake() override {
      woken = true;
      woken.notify_all();
    }
    std::atomic<bool> woken = false;
  };
  const auto ask = [this](uint64_t key) {
    return cache_.GetOrMake<Held>({{key}}, [&]() -> absl::StatusOr<Held> {
      JAGFEED_RETURN_IF_ERROR(Ask({{100 + key % 2}}, absl::OkStatus));
      JAGFEED_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(kBlock));
      buffer.span<uint64_t>()[0] = key;
      return Held{buffer};
    });
  };
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (uint64_t round = 0; round < 500;) {
        const auto waiter = std::make_shared<Waiter>();
        const CallerScope scope(waiter);
        const auto held = ask(round % 7);
        if (IsPending(held.status())) {
          waiter->woken.wait(false);
        } else if (!IsTransient(held.status())) {
          EXPECT_EQ(Must(held)->buffer.span<uint64_t>()[0], round++ % 7);
        }
      }
    });
  }
}

}  // namespace
}  // namespace jagfeed::server
