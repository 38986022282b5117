#include <array>
#include <atomic>
#include <cerrno>
#include <latch>
#include <map>
#include <optional>
#include <thread>

#include "core/simulated_disk.h"
#include "core/stores.h"

namespace jagfeed {
namespace {

using absl::StatusCode;
using Action = SimulatedDisk::Action;

std::shared_ptr<Store> Reopen(SimulatedDisk& disk) {
  const std::shared_ptr<Store> store = Must(Store::Open(disk, "test"));
  Must(store->CheckIndex());
  return store;
}

// A push, and what its writer knows of it.
struct Attempt {
  std::string id;
  Lists rows;
  std::optional<int64_t> first_row = {};  // Once it is acknowledged.
};

// One dataset, through several power cuts.
class History {
 public:
  explicit History(uint64_t seed) : random_(seed) {
    NewStore(*disk_);
    Reboot();
  }

  // Writers push, retry and perhaps seal, until the power goes.
  void RunUntilCut(bool seal) {
    for (std::vector<Attempt>& attempts : writers_) {
      for (int i = 0; i < 2; ++i) attempts.push_back(NewAttempt());
    }
    std::atomic<int64_t> changes_left = random_.Between(0, 70);
    disk_->set_hook([&](Action action, const std::string& file) {
      if (action == Action::kSync) std::this_thread::yield();
      return --changes_left >= 0 ? absl::OkStatus() : SystemFailure(EIO, file);
    });
    if (const auto store = Store::Open(*disk_, "test"); store.ok()) {
      Must((*store)->CheckIndex());
      std::vector<std::jthread> threads;
      threads.reserve(writers_.size());
      for (std::vector<Attempt>& attempts : writers_) {
        threads.emplace_back([&] {
          Write(**store, attempts);
          if (seal && &attempts == &writers_[0] && (*store)->Seal().ok())
            sealed_ = true;
        });
      }
    }
    Reboot();
  }

  // Works on a copy of the disk, so that the next run meets what the cut left.
  void Check() const {
    SimulatedDisk disk(image_);
    const std::shared_ptr<Store> store = Reopen(disk);
    const std::shared_ptr<const Snapshot> found = store->snapshot();
    ASSERT_TRUE(found->sealed || !sealed_);

    std::map<int64_t, const Attempt*> by_first_row;
    for (const std::vector<Attempt>& attempts : writers_) {
      for (const Attempt& attempt : attempts) {
        const auto retry = Push(*store, MakeRagged(attempt.rows), attempt.id);
        if (found->sealed && !attempt.first_row && !retry.ok()) {
          ASSERT_THAT(retry, Fails(StatusCode::kFailedPrecondition, "sealed"));
          continue;
        }
        const Commit commit = Must(retry);
        if (attempt.first_row) {
          ASSERT_EQ(commit.first_row, *attempt.first_row) << attempt.id;
          ASSERT_LE(commit.end_row, found->rows) << attempt.id;
        }
        by_first_row[commit.first_row] = &attempt;
      }
    }

    // Whole pushes, each once, and nothing else.
    Lists expected;
    for (const auto& [first_row, attempt] : by_first_row) {
      ASSERT_EQ(first_row, expected.size());
      expected.insert(expected.end(), attempt->rows.begin(),
                      attempt->rows.end());
    }
    ASSERT_EQ(ReadAll(*store->snapshot()), expected);
    const auto uncut = NewStore(*NewMemoryVolume(1 << 20));
    Must(Push(*uncut, MakeRagged(expected)));
    ASSERT_EQ(store->snapshot()->Fingerprint(),
              uncut->snapshot()->Fingerprint());
  }

 private:
  Attempt NewAttempt() {
    // Some span sectors. The id's number makes each unlike the others.
    Lists rows = random_.MakeLists(random_.Between(1, 3),
                                   random_.Between(0, 3) == 0 ? 200 : 4);
    rows[0].push_back(++attempts_);
    return {absl::StrCat("push ", attempts_), std::move(rows)};
  }

  static void Write(Store& store, std::vector<Attempt>& attempts) {
    for (Attempt& attempt : attempts) {
      if (attempt.first_row) continue;
      const auto commit = Push(store, MakeRagged(attempt.rows), attempt.id);
      if (!commit.ok()) return;
      attempt.first_row = commit->first_row;
    }
    // A refused push leaves writes and truncations that nobody syncs.
    EXPECT_FALSE(
        Push(store, MakeRagged({{7, 7}, {int64_t{1} << 40}}, DType::kInt64))
            .ok());
  }

  void Reboot() {
    image_ = disk_->Cut(random_);
    disk_ = std::make_unique<SimulatedDisk>(image_);
  }

  Random random_;
  std::unique_ptr<SimulatedDisk> disk_ = std::make_unique<SimulatedDisk>();
  SimulatedDisk::Image image_;
  std::array<std::vector<Attempt>, 3> writers_;
  int64_t attempts_ = 0;
  bool sealed_ = false;  // Whether a seal was acknowledged.
};

TEST(PowerCutTest, KeepsAcknowledgedPushesAndTearsNone) {
  constexpr int kCuts = 4;
  for (int seed = 0; seed < 75; ++seed) {
    History history(seed);
    for (int cut = 0; cut < kCuts; ++cut) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", cut ", cut));
      history.RunUntilCut(/*seal=*/cut >= kCuts - 1 - seed % 2);
      ASSERT_NO_FATAL_FAILURE(history.Check());
    }
  }
}

TEST(GroupCommitTest, PushesThatWaitTogetherShareASync) {
  constexpr int64_t kWaiting = 8;
  SimulatedDisk disk;
  const std::shared_ptr<Store> store = NewStore(disk);
  std::atomic<int> syncs = 0;
  std::latch held(1);
  std::latch released(1);
  disk.set_hook([&](Action action, const std::string& file) {
    if (action == Action::kSync && file == "commits" && ++syncs == 1) {
      held.count_down();
      released.wait();
    }
    return absl::OkStatus();
  });

  std::latch written(kWaiting);
  std::vector<std::jthread> threads;
  threads.emplace_back([&] { Must(Push(*store, MakeRagged({{0}}))); });
  held.wait();
  for (int64_t i = 0; i < kWaiting; ++i) {
    threads.emplace_back([&] {
      const Ragged row = MakeRagged({{1}});
      Must(store->Push("", [&](Appender& appender) {
        written.count_down();
        return appender.Add(
            {"x", row.dtype, row.shape, row.extents, row.values.span()});
      }));
    });
  }
  written.wait();
  // This gets the tail only once the last of them has let go of it.
  store->Push("", [](Appender&) { return absl::CancelledError(); })
      .IgnoreError();
  EXPECT_EQ(store->snapshot()->rows, 0);
  released.count_down();
  threads.clear();
  EXPECT_EQ(store->snapshot()->rows, 1 + kWaiting);
  EXPECT_EQ(syncs, 2);
}

// The disk fills at each write or sync of a push in turn.
TEST(FullDiskTest, RefusesThePushAndGoesOnReading) {
  const Ragged second = MakeRagged({{3}, {4, 5}});
  int room = 0;
  for (;; ++room) {
    SCOPED_TRACE(room);
    SimulatedDisk disk;
    std::shared_ptr<Store> store = NewStore(disk);
    Must(Push(*store, MakeRagged({{1, 2}})));
    int left = room;
    bool flushing = false;
    disk.set_hook([&](Action action, const std::string& file) {
      flushing |= action == Action::kSync;
      return action == Action::kTruncate || --left >= 0
                 ? absl::OkStatus()
                 : SystemFailure(ENOSPC, file);
    });
    const absl::StatusOr<Commit> refused = Push(*store, second, "second");
    if (refused.ok()) break;
    EXPECT_THAT(refused, Fails(StatusCode::kResourceExhausted, "No space"));
    EXPECT_EQ(ReadAll(*store->snapshot()), (Lists{{1, 2}}));

    disk.set_hook(nullptr);
    if (flushing) {
      // A sync that passes now says nothing of the bytes that failed.
      EXPECT_THAT(Push(*store, second, "second"),
                  Fails(StatusCode::kResourceExhausted, "restarts"));
      store = Reopen(disk);
    }
    EXPECT_EQ(Must(Push(*store, second, "second")).first_row, 1);
    EXPECT_EQ(ReadAll(*Reopen(disk)->snapshot()), (Lists{{1, 2}, {3}, {4, 5}}));
  }
  EXPECT_GE(room, 8);  // Four files, each written and synced.
}

}  // namespace
}  // namespace jagfeed
