// What a framework does with a batch, on streams of its own.

#include "cuda/gpus.h"
#include "jagfeed/core/cuda/runtime/context.h"

namespace jagfeed::cuda {
namespace {

TEST_F(Served, UsersStreamsWaitForABatchAndItsReleaseWaitsForThem) {
  JAGFEED_NEED_GPU(0);
  const Lists rows = Random(0).MakeLists(64, 20'000);
  const Dataset dataset = Make(rows);
  Must(dataset.MoveTo(kGpu));
  Gpu& gpu = *Must(Gpu::Open(kGpu));
  const std::unique_ptr<Context> framework = Must(Context::Create(0));
  std::array<cudaStream_t, 2> streams = {};
  std::vector<Buffer> copies;

  Loader loader = Must(dataset.Batches({.batch_size = 1}, {.device = kGpu}));
  Loader::Pass pass = Must(loader.Begin());
  Must(framework->Run([&] {
    for (cudaStream_t& stream : streams) {
      JAGFEED_CUDA(
          cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0));
    }
    while (const std::optional<Batch> batch = Must(pass.Next())) {
      const Tensor& values = batch->fields[0].values;
      for (cudaStream_t stream : streams) {
        Must(values.gpu->UseOn(stream));
        copies.push_back(Must(gpu.AllocatePinned(values.buffer.size())));
        JAGFEED_CUDA(cudaMemcpyAsync(copies.back().data(), values.buffer.data(),
                                     values.buffer.size(),
                                     cudaMemcpyDeviceToHost, stream));
      }
    }
    for (cudaStream_t stream : streams)
      JAGFEED_CUDA(cudaStreamSynchronize(stream));
    return absl::OkStatus();
  }));

  ASSERT_EQ(copies.size(), 2 * rows.size());
  for (size_t i = 0; i < copies.size(); ++i) {
    ASSERT_TRUE(Flat(DType::kInt32, copies[i].span()) == rows[i / 2]) << i;
  }
}

}  // namespace
}  // namespace jagfeed::cuda
