#ifndef JAGFEED_CORE_CUDA_RUNTIME_CONTEXT_H_
#define JAGFEED_CORE_CUDA_RUNTIME_CONTEXT_H_

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/base/status.h"

// Makes a call of either CUDA API, and returns its failure, if any.
#define JAGFEED_CUDA(call) \
  JAGFEED_RETURN_IF_ERROR(::jagfeed::cuda::Check(call, #call))

namespace jagfeed::cuda {

absl::Status Check(cudaError_t error, absl::string_view call);
absl::Status Check(CUresult result, absl::string_view call);

// The driver's functions, as the runtime hands them out. So nothing links
// libcuda, and the same binary starts on a machine that lacks it.
struct Driver {
  PFN_cuCtxPopCurrent_v4000 cuCtxPopCurrent;
  PFN_cuCtxPushCurrent_v4000 cuCtxPushCurrent;
  PFN_cuDeviceGet_v2000 cuDeviceGet;
  PFN_cuDevicePrimaryCtxRetain_v7000 cuDevicePrimaryCtxRetain;
  PFN_cuGetErrorString_v6000 cuGetErrorString;
  PFN_cuMemAddressFree_v10020 cuMemAddressFree;
  PFN_cuMemAddressReserve_v10020 cuMemAddressReserve;
  PFN_cuMemCreate_v10020 cuMemCreate;
  PFN_cuMemExportToShareableHandle_v10020 cuMemExportToShareableHandle;
  PFN_cuMemGetAllocationGranularity_v10020 cuMemGetAllocationGranularity;
  PFN_cuMemImportFromShareableHandle_v10020 cuMemImportFromShareableHandle;
  PFN_cuMemMap_v10020 cuMemMap;
  PFN_cuMemRelease_v10020 cuMemRelease;
  PFN_cuMemSetAccess_v10020 cuMemSetAccess;
  PFN_cuMemUnmap_v10020 cuMemUnmap;
};

// Precondition: a Context has been made.
const Driver& driver();

// A GPU's primary context, which frameworks use too, and our stream in it.
// Thread-safe.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Create(int ordinal);

  // Runs `calls` with this context current, and then restores the thread's own.
  // cudaSetDevice could not: restoring the default would make a context on GPU
  // 0 in every trainer.
  absl::Status Run(absl::FunctionRef<absl::Status()> calls);

  // The same for a destructor. The next Run returns its failure.
  void CleanUp(absl::FunctionRef<absl::Status()> calls);

  int ordinal() const { return ordinal_; }
  const std::string& uuid() const { return uuid_; }
  int64_t memory_bytes() const { return memory_bytes_; }
  cudaStream_t stream() const { return stream_; }

 private:
  explicit Context(int ordinal) : ordinal_(ordinal) {}

  absl::Status Enter(absl::FunctionRef<absl::Status()> calls) const;

  const int ordinal_;
  std::string uuid_;
  int64_t memory_bytes_ = 0;
  CUcontext context_ = nullptr;
  cudaStream_t stream_ = nullptr;

  std::mutex mutex_;  // Guards unreported_.
  absl::Status unreported_;
};

// A place in a stream. Make, record and wait for one inside Context::Run.
using Event = std::shared_ptr<CUevent_st>;
absl::StatusOr<Event> RecordEvent(Context& context, cudaStream_t stream);

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_RUNTIME_CONTEXT_H_
