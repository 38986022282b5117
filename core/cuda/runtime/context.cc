#include "jagfeed/core/cuda/runtime/context.h"

#include <utility>

#include "absl/strings/strip.h"

namespace jagfeed::cuda {
namespace {

absl::Status Failure(absl::StatusCode code, absl::string_view call,
                     const char* reason) {
  return {code, absl::StrCat(call.substr(0, call.find('(')), ": ", reason)};
}

template <typename Function>
absl::Status Find(const char* name, Function& function) {
  // A version in which each has the signature that Driver gives it.
  constexpr int kVersion = 12000;
  void* address = nullptr;
  JAGFEED_CUDA(cudaGetDriverEntryPointByVersion(name, &address, kVersion,
                                                cudaEnableDefault, nullptr));
  if (address == nullptr)
    return FailedPrecondition("the CUDA driver lacks ", name);
  function = reinterpret_cast<Function>(address);
  return absl::OkStatus();
}

absl::StatusOr<Driver> LoadDriver() {
  Driver d = {};
  for (const absl::Status& status : {
           Find("cuCtxPopCurrent", d.cuCtxPopCurrent),
           Find("cuCtxPushCurrent", d.cuCtxPushCurrent),
           Find("cuDeviceGet", d.cuDeviceGet),
           Find("cuDevicePrimaryCtxRetain", d.cuDevicePrimaryCtxRetain),
           Find("cuGetErrorString", d.cuGetErrorString),
           Find("cuMemAddressFree", d.cuMemAddressFree),
           Find("cuMemAddressReserve", d.cuMemAddressReserve),
           Find("cuMemCreate", d.cuMemCreate),
           Find("cuMemExportToShareableHandle", d.cuMemExportToShareableHandle),
           Find("cuMemGetAllocationGranularity",
                d.cuMemGetAllocationGranularity),
           Find("cuMemImportFromShareableHandle",
                d.cuMemImportFromShareableHandle),
           Find("cuMemMap", d.cuMemMap),
           Find("cuMemRelease", d.cuMemRelease),
           Find("cuMemSetAccess", d.cuMemSetAccess),
           Find("cuMemUnmap", d.cuMemUnmap),
       }) {
    JAGFEED_RETURN_IF_ERROR(status);
  }
  return d;
}

const absl::StatusOr<Driver>& LoadedDriver() {
  static const auto* const loaded = new absl::StatusOr<Driver>(LoadDriver());
  return *loaded;
}

}  // namespace

absl::Status Check(cudaError_t error, absl::string_view call) {
  using enum absl::StatusCode;
  if (error == cudaSuccess) return absl::OkStatus();
  const bool unsuited = error == cudaErrorNotSupported ||
                        error == cudaErrorNoKernelImageForDevice;
  return Failure(error == cudaErrorMemoryAllocation ? kResourceExhausted
                 : unsuited                         ? kFailedPrecondition
                                                    : kInternal,
                 call, cudaGetErrorString(error));
}

absl::Status Check(CUresult result, absl::string_view call) {
  using enum absl::StatusCode;
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  const char* reason = nullptr;
  if (driver().cuGetErrorString(result, &reason) != CUDA_SUCCESS)
    reason = "unknown error";
  return Failure(result == CUDA_ERROR_OUT_OF_MEMORY   ? kResourceExhausted
                 : result == CUDA_ERROR_NOT_SUPPORTED ? kFailedPrecondition
                                                      : kInternal,
                 absl::StripPrefix(call, "driver()."), reason);
}

const Driver& driver() { return *LoadedDriver(); }

absl::StatusOr<std::unique_ptr<Context>> Context::Create(int ordinal) {
  cudaDeviceProp properties = {};
  JAGFEED_CUDA(cudaGetDeviceProperties(&properties, ordinal));
  JAGFEED_RETURN_IF_ERROR(LoadedDriver().status());
  std::unique_ptr<Context> context(new Context(ordinal));
  context->uuid_.assign(properties.uuid.bytes, sizeof properties.uuid.bytes);
  context->memory_bytes_ = static_cast<int64_t>(properties.totalGlobalMem);

  CUdevice device = 0;
  JAGFEED_CUDA(driver().cuDeviceGet(&device, ordinal));
  JAGFEED_CUDA(driver().cuDevicePrimaryCtxRetain(&context->context_, device));
  JAGFEED_RETURN_IF_ERROR(context->Run([&] {
    // Our short kernels go ahead of a training step's that are still queued.
    int least = 0;
    int greatest = 0;
    JAGFEED_CUDA(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    JAGFEED_CUDA(cudaStreamCreateWithPriority(&context->stream_,
                                              cudaStreamNonBlocking, greatest));
    return absl::OkStatus();
  }));
  return context;
}

absl::Status Context::Run(absl::FunctionRef<absl::Status()> calls) {
  if (const std::lock_guard lock(mutex_); !unreported_.ok()) {
    return std::exchange(unreported_, {});
  }
  return Enter(calls);
}

void Context::CleanUp(absl::FunctionRef<absl::Status()> calls) {
  const absl::Status status = Enter(calls);
  const std::lock_guard lock(mutex_);
  unreported_.Update(status);
}

absl::Status Context::Enter(absl::FunctionRef<absl::Status()> calls) const {
  JAGFEED_CUDA(driver().cuCtxPushCurrent(context_));
  absl::Status status = [&] {
    // Otherwise our calls would break a graph that the trainer is capturing.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    JAGFEED_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    absl::Status outcome = calls();
    JAGFEED_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
    return outcome;
  }();
  CUcontext popped = nullptr;
  JAGFEED_CUDA(driver().cuCtxPopCurrent(&popped));
  return status;
}

absl::StatusOr<Event> RecordEvent(Context& context, cudaStream_t stream) {
  cudaEvent_t made = nullptr;
  JAGFEED_CUDA(cudaEventCreateWithFlags(&made, cudaEventDisableTiming));
  const Event event(made, [&context](cudaEvent_t used) {
    context.CleanUp(
        [used] { return Check(cudaEventDestroy(used), "cudaEventDestroy"); });
  });
  JAGFEED_CUDA(cudaEventRecord(event.get(), stream));
  return event;
}

}  // namespace jagfeed::cuda
