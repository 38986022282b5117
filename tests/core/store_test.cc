#include <fstream>
#include <thread>

#include "core/stores.h"

namespace jagfeed {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;

class StoreTest : public testing::Test {
 protected:
  absl::StatusOr<std::shared_ptr<Store>> Open() {
    return Store::Open(*volume_, "test");
  }
  fs::path PathOf(const char* file) const {
    return folder_.path() / "test.jagfeed" / file;
  }
  void FlipByte(const char* file, int offset) const {
    std::fstream stream(PathOf(file));
    const int byte = stream.seekg(offset).get();
    stream.seekp(offset).put(static_cast<char>(byte ^ 1));
  }

  TemporaryFolder folder_;
  std::unique_ptr<Volume> volume_ = Must(OpenDiskVolume(folder_.path()));
  std::shared_ptr<Store> store_ = NewStore(*volume_);
};

TEST_F(StoreTest, AgreesWithAListThroughFailuresAndRestarts) {
  Random random(1);
  Lists model;
  for (int round = 0; round < 100; ++round) {
    Lists rows = random.MakeLists(random.Between(0, 5), 6);
    if (random.Between(0, 3) == 0) {
      rows.push_back({1, int64_t{1} << 40});
      EXPECT_THAT(Push(*store_, MakeRagged(rows, DType::kInt64)),
                  IsInvalid(absl::StrCat("row ", rows.size() - 1, ": value")));
    } else {
      EXPECT_EQ(Must(Push(*store_, MakeRagged(rows))).first_row, model.size());
      model.insert(model.end(), rows.begin(), rows.end());
    }
    if (random.Between(0, 4) == 0) store_ = Must(Open());
    ASSERT_EQ(ReadAll(*store_->snapshot()), model);
  }
}

TEST_F(StoreTest, SnapshotOutlivesGrowthAndRemoval) {
  Must(Push(*store_, MakeRagged({{1, 2}, {}})));
  const auto snapshot = store_->snapshot();
  Must(Push(*store_, MakeRagged({std::vector<int64_t>(5'000'000, 7)})));
  Must(volume_->Remove("test"));
  store_.reset();
  EXPECT_EQ(ReadAll(*snapshot), (Lists{{1, 2}, {}}));
  EXPECT_THAT(Must(volume_->List()), testing::IsEmpty());
}

TEST_F(StoreTest, AddsARetriedPushOnce) {
  Must(Push(*store_, MakeRagged({{1}}), "a"));
  Must(Push(*store_, MakeRagged({{2}}), "b"));
  Must(store_->Seal());
  store_ = Must(Open());
  EXPECT_EQ(Must(Push(*store_, MakeRagged({{2}}), "b")).first_row, 1);
  EXPECT_THAT(Push(*store_, MakeRagged({{3}}), "c"),
              Fails(StatusCode::kFailedPrecondition, "sealed"));
  EXPECT_EQ(ReadAll(*store_->snapshot()), (Lists{{1}, {2}}));
}

TEST_F(StoreTest, GivesConcurrentPushesTheirOwnRows) {
  std::vector<std::jthread> threads(4);
  for (int64_t writer = 0; writer < 4; ++writer) {
    threads[writer] = std::jthread([this, writer] {
      for (int64_t i = 0; i < 25; ++i) {
        const Commit commit = Must(Push(*store_, MakeRagged({{writer, i}})));
        EXPECT_THAT(ReadAll(*store_->snapshot()).at(commit.first_row),
                    testing::ElementsAre(writer, i));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(Must(Open())->snapshot()->rows, 100);
}

TEST_F(StoreTest, IgnoresATornCommit) {
  Must(Push(*store_, MakeRagged({{1}})));
  for (const char* file : {"commits", "0.values", "0.index", "checksums"}) {
    std::ofstream(PathOf(file), std::ios::app) << std::string(70, 'x');
  }
  Must(Push(*Must(Open()), MakeRagged({{2, 3}})));
  EXPECT_EQ(ReadAll(*Must(Open())->snapshot()), (Lists{{1}, {2, 3}}));
}

TEST_F(StoreTest, DoesNotTakeADamagedCommitForATornOne) {
  Must(Push(*store_, MakeRagged({{1}})));
  FlipByte("commits", 60);
  EXPECT_THAT(Open(), Fails(StatusCode::kDataLoss, "commit 1 of 1"));
}

TEST_F(StoreTest, NoticesAnyTruncatedFile) {
  Must(Push(*store_, MakeRagged({{1, 2}, {3}})));
  const fs::path backup = folder_.path() / "backup";
  for (const char* file :
       {"manifest", "commits", "0.values", "0.index", "checksums"}) {
    fs::copy_file(PathOf(file), backup);
    fs::resize_file(PathOf(file), fs::file_size(backup) - 1);
    EXPECT_THAT(Open(), Fails(StatusCode::kDataLoss, "")) << file;
    fs::rename(backup, PathOf(file));
  }
  EXPECT_EQ(Must(Open())->snapshot()->rows, 2);
}

TEST_F(StoreTest, RefusesANewerFormatByName) {
  std::ofstream(PathOf("manifest")) << "jagfeed format 3\nanything\n";
  EXPECT_THAT(Open(), Fails(StatusCode::kFailedPrecondition, "version 3"));
}

TEST_F(StoreTest, LocksItsDirectory) {
  EXPECT_THAT(OpenDiskVolume(folder_.path()),
              Fails(StatusCode::kFailedPrecondition, "another server"));
}

uint64_t FingerprintOf(const std::vector<Lists>& pushes) {
  const auto store = NewStore(*NewMemoryVolume(1 << 20));
  for (const Lists& rows : pushes) Must(Push(*store, MakeRagged(rows)));
  return store->snapshot()->Fingerprint();
}

TEST(FingerprintTest, DependsOnTheRowsAlone) {
  const uint64_t whole = FingerprintOf({{{1, 2}, {}, {3}}});
  EXPECT_EQ(whole, FingerprintOf({{{1, 2}}, {{}, {3}}}));
  EXPECT_NE(whole, FingerprintOf({{{1, 2}, {3}, {}}}));
  EXPECT_NE(whole, FingerprintOf({{{1}, {2}, {3}}}));
  EXPECT_NE(whole, FingerprintOf({{{1, 2}, {}, {4}}}));
}

TEST(MemoryVolumeTest, RefusesWhatPassesItsLimitAndFreesIt) {
  const auto volume = NewMemoryVolume(100'000);
  const auto store = NewStore(*volume);
  const std::vector<int64_t> row(15'000, 1);
  EXPECT_THAT(Push(*store, MakeRagged({row, row})),
              Fails(StatusCode::kResourceExhausted, "out of memory"));
  Must(Push(*store, MakeRagged({row})));
  EXPECT_EQ(store->snapshot()->rows, 1);
  EXPECT_THAT(Store::Create(*volume, "large", *store->snapshot()->manifest,
                            {.bytes = 50'000}),
              Fails(StatusCode::kResourceExhausted, "out of memory"));
}

TEST(MemoryVolumeTest, CountsOffsetsPast32Bits) {
  // The empty axis spares the test the bytes.
  constexpr int64_t kLength = 3'000'000'000;
  const auto view = ViewOf(
      Ragged{DType::kUint8, {3, kVaries, 0}, {kLength, kLength, 5}, Buffer()});
  EXPECT_THAT(view->source(0).Extents(std::array<int64_t, 2>{1, 2}),
              testing::ElementsAre(kLength, 5));
}

}  // namespace
}  // namespace jagfeed
