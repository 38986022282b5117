// The tests in this folder are built twice: against CUDA, where they skip
// without a GPU, and against the simulation of it.

#ifndef JAGFEED_TESTS_CUDA_GPUS_H_
#define JAGFEED_TESTS_CUDA_GPUS_H_

#include <vector>

#include "client/served.h"
#include "jagfeed/core/cuda/gpu.h"

// Skips the test, with the reason, unless there is such a GPU.
#define JAGFEED_NEED_GPU(ordinal)                                         \
  if (const auto gpu = cuda::Gpu::Open(Device::Cuda(ordinal)); !gpu.ok()) \
  GTEST_SKIP() << gpu.status().message()

namespace jagfeed {

inline const Device kGpu = Device::Cuda(0);

inline std::vector<Batch> ReadPass(Loader& loader) {
  std::vector<Batch> batches;
  Loader::Pass pass = Must(loader.Begin());
  while (std::optional<Batch> batch = Must(pass.Next()))
    batches.push_back(*std::move(batch));
  return batches;
}

// The values of a view's first field, end to end, by way of a GPU.
inline std::vector<int64_t> ReadOn(Device device, const View& view,
                                   Transport expected) {
  Loader loader = Must(view.Batches(
      {.batch_size = 1000}, {.layout = Layout::kRagged, .device = device}));
  std::vector<int64_t> values;
  for (const Batch& batch : ReadPass(loader)) {
    const std::vector<int64_t> more =
        Flat(Must(batch.fields[0].values.ToHost()));
    values.insert(values.end(), more.begin(), more.end());
  }
  EXPECT_EQ(Must(loader.route()).transport, expected)
      << Must(loader.route()).obstacle;
  return values;
}

}  // namespace jagfeed

#endif  // JAGFEED_TESTS_CUDA_GPUS_H_
