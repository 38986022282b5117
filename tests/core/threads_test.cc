// Plain variables are shared here on purpose, for TSan to check the ordering.

#include <algorithm>
#include <array>
#include <atomic>
#include <latch>
#include <numeric>
#include <set>
#include <thread>

#include "jagfeed/core/base/parallel.h"
#include "jagfeed/core/base/worker_pool.h"
#include "jagfeed/core/tensor/buffer.h"
#include "testing.h"

namespace jagfeed {
namespace {

void OnFourThreads(absl::FunctionRef<void(int)> work) {
  std::array<std::jthread, 4> threads;
  for (int i = 0; i < 4; ++i) threads[i] = std::jthread(work, i);
}

TEST(ParallelForTest, RunsEachItemOnceForConcurrentAndNestedCallers) {
  OnFourThreads([](int /*thread*/) {
    for (int64_t count = 0; count < 30; ++count) {
      std::vector<int> runs(count * 3);
      Must(ParallelFor(count, [&](int64_t outer) {
        return ParallelFor(3, [&](int64_t inner) {
          std::this_thread::yield();
          ++runs[outer * 3 + inner];
          return absl::OkStatus();
        });
      }));
      EXPECT_THAT(runs, testing::Each(1));
    }
  });
}

TEST(WorkerPoolTest, ALaneThatIsBlockedLeavesThreadsForOthers) {
  std::latch other_ran(1);
  std::atomic<int> running = 0;
  std::atomic<int> done = 0;
  {
    WorkerPool pool(4);
    for (int task = 0; task < 50; ++task) {
      pool.Run("blocked", [&] {
        EXPECT_LE(++running, 2);
        other_ran.wait();
        --running;
        ++done;
      });
    }
    pool.Run("other", [&] { other_ran.count_down(); });
  }
  EXPECT_EQ(done, 50);
}

TEST(ParallelForTest, GivesTheErrorOfTheLowestItem) {
  for (int64_t lowest = 0; lowest < 50; ++lowest) {
    const auto work = [lowest](int64_t item) {
      if (item == lowest) std::this_thread::yield();
      return item < lowest ? absl::OkStatus() : InvalidArgument(item, ".");
    };
    EXPECT_EQ(ParallelFor(100, work), InvalidArgument(lowest, "."));
  }
}

TEST(WorkerPoolTest, KeepsOrderAndFinishesBeforeItIsDestroyed) {
  std::vector<int> order;
  {
    WorkerPool pool(1);
    for (int i = 0; i < 100; ++i) pool.Run([&order, i] { order.push_back(i); });
  }
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
}

TEST(WorkerPoolTest, UsesAllItsThreadsAndNoMore) {
  std::array<std::thread::id, 12> workers;
  std::latch together(3);
  std::atomic<int> started = 0;
  {
    WorkerPool pool(3);
    OnFourThreads([&](int thread) {
      for (int task = thread; task < 12; task += 4) {
        pool.Run([&, task] {
          if (++started <= 3) together.arrive_and_wait();
          workers[task] = std::this_thread::get_id();
        });
      }
    });
  }
  EXPECT_EQ(std::set(workers.begin(), workers.end()).size(), 3);
}

TEST(BufferPoolTest, NeverLendsABlockTwiceAtOnce) {
  OnFourThreads([](int thread) {
    const auto mark = static_cast<std::byte>(thread);
    Random random(thread);
    std::array<Buffer, 4> held;
    for (int round = 0; round < 500; ++round) {
      Buffer& buffer = held[random.Between(0, 3)];
      ASSERT_EQ(std::ranges::count(buffer.span(), mark), buffer.size());
      buffer = Must(Buffer::Allocate(random.Between(1, 200)));
      std::ranges::fill(buffer.span(), mark);
      std::this_thread::yield();
    }
  });
}

TEST(BufferPoolTest, ReusesWhatAnotherThreadReleased) {
  Buffer buffer = Must(Buffer::Allocate(12'345));
  const std::byte* const block = buffer.data();
  std::thread([&buffer] { buffer = {}; }).join();
  EXPECT_EQ(Must(Buffer::Allocate(12'300)).data(), block);
}

}  // namespace
}  // namespace jagfeed
