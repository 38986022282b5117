#include <numeric>

#include "absl/time/clock.h"
#include "cuda/gpus.h"

namespace jagfeed {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using enum Transport;

constexpr int64_t kMiB = 1 << 20;

class PlacementTest : public Served {
 protected:
  void SetUp() override { JAGFEED_NEED_GPU(0); }

  // A row of this many bytes, that counts up from `first`.
  static std::map<std::string, Ragged> Counting(int64_t bytes,
                                                int64_t first = 0) {
    const Tensor row = Must(Tensor::Allocate(DType::kInt32, {1, bytes / 4}));
    std::iota(row.elements<int32_t>().begin(), row.elements<int32_t>().end(),
              first);
    return {{"x", Must(Ragged::FromTensor(row))}};
  }

  // Takes all of the GPU's memory but about `spared` bytes.
  static std::unique_ptr<cuda::Range> Hog(int64_t spared) {
    cuda::Gpu& gpu = *Must(cuda::Gpu::Open(kGpu));
    const std::unique_ptr<cuda::Range> spare = Must(gpu.NewRange());
    Must(spare->Grow(spared));
    std::unique_ptr<cuda::Range> hog = Must(gpu.NewRange());
    for (int64_t more = kMiB << 20; more >= kMiB;) {
      if (!hog->Grow(hog->size() + more).ok()) more /= 2;
    }
    return hog;
  }
};

TEST_F(PlacementTest, MovesThereAndBackAndSurvivesRestarts) {
  const Dataset dataset = Make({{1, 2}, {3}});
  for (const Device device : {kGpu, Device(), kGpu}) {
    Must(dataset.MoveTo(device));
    server_.reset();
    server_ = Start();
    EXPECT_EQ(Must(dataset.Describe()).device, device);
    EXPECT_THAT(
        ReadOn(kGpu, dataset, device.is_gpu ? kSharedGpuMemory : kSharedMemory),
        ElementsAre(1, 2, 3));
    Must(dataset.Seal());
  }
  EXPECT_TRUE(Must(dataset.Describe()).sealed);
}

TEST_F(PlacementTest, GrowsUnderALoader) {
  const Dataset dataset = Must(client_.Create(
      "d", {{"x", DType::kInt32, {kVaries}}}, {.device = Device::Cuda()}));
  Loader loader = Must(dataset.Batches(
      {.batch_size = 9}, {.layout = Layout::kRagged, .device = kGpu}));
  std::vector<int64_t> expected;
  for (const int64_t bytes :
       {int64_t{40}, 2 * kMiB - 8, 3 * kMiB, int64_t{4}}) {
    Must(dataset.Extend(Counting(bytes, std::ssize(expected))));
    expected.resize(expected.size() + bytes / 4);
    std::iota(expected.begin(), expected.end(), 0);
    ReadPass(loader);  // Its epoch may have begun before the push.
    EXPECT_TRUE(Flat(Must(ReadPass(loader).at(0).fields[0].values.ToHost())) ==
                expected);
  }
  EXPECT_EQ(Must(loader.route()).transport, kSharedGpuMemory);
}

TEST_F(PlacementTest, RunningOutLeavesTheDatasetWholeWhereItWas) {
  const Dataset small = Make({{1, 2}});
  const Dataset large = Make({});
  Must(small.MoveTo(kGpu));
  Must(large.Extend(Counting(64 * kMiB)));
  {
    const std::unique_ptr<cuda::Range> hog = Hog(/*spared=*/16 * kMiB);
    const auto no_room =
        Fails(StatusCode::kResourceExhausted, "cuda:0 cannot hold");
    EXPECT_THAT(large.MoveTo(kGpu), no_room);
    EXPECT_THAT(small.Extend(Counting(64 * kMiB)), no_room);
    EXPECT_THAT(client_.Create("d", small.schema(),
                               {.device = kGpu, .reserve_bytes = 64 * kMiB}),
                no_room);
  }
  EXPECT_EQ(Must(client_.Datasets()).size(), 2);
  EXPECT_EQ(Must(large.Describe()).device, Device());
  EXPECT_THAT(Flat(Must(large.Get(0)).at("x")), testing::SizeIs(16 * kMiB));
  Must(small.Extend(Counting(8, 3)));
  EXPECT_THAT(ReadOn(kGpu, small, kSharedGpuMemory), ElementsAre(1, 2, 3, 4));
}

TEST_F(PlacementTest, AfterARestartTheFilesServeUntilThereIsRoom) {
  const Dataset dataset = Make({{5}});
  Must(dataset.Extend(Counting(64 * kMiB)));
  Must(dataset.MoveTo(kGpu));
  const View first = Must(dataset.Range(Index::Range(0, 1)));
  server_.reset();
  std::unique_ptr<cuda::Range> hog = Hog(/*spared=*/48 * kMiB);
  server_ = Start();
  EXPECT_THAT(ReadOn(kGpu, first, kSharedMemory), ElementsAre(5));
  EXPECT_THAT(dataset.Extend(Counting(4)),
              Fails(StatusCode::kResourceExhausted, "it belongs on cuda:0"));

  hog.reset();
  while (!dataset.Extend(Counting(4)).ok())
    absl::SleepFor(absl::Milliseconds(50));
  EXPECT_THAT(ReadOn(kGpu, first, kSharedGpuMemory), ElementsAre(5));
}

TEST_F(PlacementTest, RoomToGrowGivesWayToAPushThatFits) {
  const Dataset dataset = Must(client_.Create(
      "d", {{"x", DType::kInt32, {kVaries}}, {"y", DType::kInt32, {kVaries}}},
      {.device = kGpu}));
  const auto extend = [&](int64_t x, int64_t y) {
    return dataset.Extend(
        {{"x", Counting(x).at("x")}, {"y", Counting(y).at("x")}});
  };
  Must(extend(128 * kMiB, 0));
  const std::unique_ptr<cuda::Range> hog = Hog(/*spared=*/20 * kMiB);
  Must(extend(4, 10 * kMiB));
}

TEST_F(PlacementTest, AnEpochOutlivesItsDatasetAndItsServer) {
  const Dataset dataset = Make({});
  for (int row = 0; row < 8; ++row)
    Must(dataset.Extend(Counting(4 * kMiB, row)));
  Must(dataset.MoveTo(kGpu));
  Loader loader = Must(dataset.Batches({.batch_size = 1}, {.device = kGpu}));
  Loader::Pass pass = Must(loader.Begin());
  for (int row = 0; row < 8; ++row) {
    const Batch batch = Must(pass.Next()).value_or(Batch());
    EXPECT_EQ(Must(batch.fields.at(0).values.ToHost()).elements<int32_t>()[0],
              row);
    if (row > 0) continue;
    Must(client_.Drop(dataset.name()));
    server_.reset();
  }
}

TEST_F(PlacementTest, JoinsDatasetsOnTheGpuAndTheHost) {
  const Dataset there = Make({{1, 2}});
  Must(there.MoveTo(kGpu));
  EXPECT_THAT(ReadOn(kGpu, Must(Concat({Make({{3}}), there, Make({{4}})})),
                     kSharedGpuMemory),
              ElementsAre(3, 1, 2, 4));
}

TEST_F(PlacementTest, AnotherGpuIsFedFromTheHost) {
  JAGFEED_NEED_GPU(1);
  const Dataset dataset = Make({{1, 2}});
  Must(dataset.MoveTo(Device::Cuda(1)));
  EXPECT_THAT(ReadOn(kGpu, dataset, kSharedMemory), ElementsAre(1, 2));
  EXPECT_THAT(ReadOn(Device::Cuda(1), dataset, kSharedGpuMemory),
              ElementsAre(1, 2));
}

TEST_F(Served, RefusesAGpuThatIsNotThere) {
  const Dataset dataset = Make({{1}});
  const auto absent =
      Fails(StatusCode::kFailedPrecondition, "'cuda:99' is not available");
  EXPECT_THAT(dataset.MoveTo(Device::Cuda(99)), absent);
  EXPECT_THAT(
      client_.Create("d", dataset.schema(), {.device = Device::Cuda(99)}),
      absent);
  EXPECT_THAT(dataset.Batches({.batch_size = 1}, {.device = Device::Cuda(99)}),
              absent);
  EXPECT_EQ(Must(dataset.Describe()).device, Device());
}

}  // namespace
}  // namespace jagfeed
