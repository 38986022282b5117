// The CUDA calls that jagfeed makes, simulated on the CPU. Linked into a
// program, they take the place of the runtime and the kernel's launch, so all
// of jagfeed's own code runs as it is, the kernel's body included.
//
// It is as unhelpful as CUDA may be. Queued work runs only when something waits
// for it, memory is freed as early as its stream allows, fresh memory holds
// rubbish, and under ASan the host cannot touch the GPU's. It aborts on a call
// that breaks the rules in the toolkit's headers.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "jagfeed/core/cuda/kernel.h"
#include "jagfeed/core/cuda/runtime/launch.h"

// NOLINTBEGIN(readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)

struct CUctx_st {
  int64_t free_bytes = int64_t{256} << 20;
};

struct CUstream_st {
  std::deque<std::function<void()>> queued;
  int64_t done = 0;
  // jagfeed's own frees the tables after each launch, which must not run that.
  bool is_lazy = false;
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  int64_t position = 0;
};

namespace {

constexpr int kGpus = 2;
constexpr size_t kGranule = size_t{2} << 20;

struct Physical {
  int descriptor;
  size_t size;
  CUctx_st* payer;  // Null if it was imported.
};

struct Machine {
  std::recursive_mutex mutex;
  CUctx_st gpus[kGpus];
  CUstream_st legacy_stream;
  std::deque<CUstream_st> streams;
  std::map<void*, size_t> memory;  // On any GPU.
  int running = 0;                 // Depth of queued work.
};

Machine& machine = *new Machine();
thread_local std::vector<CUcontext> contexts;

void Require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "simulated CUDA: %s\n", rule);
  std::abort();
}

// For the length of a call that needs a context.
std::unique_lock<std::recursive_mutex> Enter() {
  Require(!contexts.empty(), "no context is current");
  return std::unique_lock(machine.mutex);
}

CUstream_st& Find(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy ? machine.legacy_stream
                                                         : *stream;
}

int64_t EndOf(const CUstream_st& stream) {
  return stream.done + std::ssize(stream.queued);
}

void Expose(bool exposed) {
  for (const auto& [data, size] : machine.memory) {
    exposed ? ASAN_UNPOISON_MEMORY_REGION(data, size)
            : ASAN_POISON_MEMORY_REGION(data, size);
  }
}

void RunUntil(CUstream_st& stream, int64_t position) {
  if (stream.done >= position) return;
  if (machine.running++ == 0) Expose(true);
  while (stream.done < position) {
    const std::function<void()> work = std::move(stream.queued.front());
    stream.queued.pop_front();
    ++stream.done;
    work();
  }
  if (--machine.running == 0) Expose(false);
}

cudaError_t Queue(cudaStream_t stream, std::function<void()> work) {
  const auto lock = Enter();
  Find(stream).queued.push_back(std::move(work));
  return cudaSuccess;
}

void Track(void* data, size_t size) {
  machine.memory[data] = size;
  ASAN_POISON_MEMORY_REGION(data, size);
}

void Untrack(void* data) {
  Require(machine.memory.contains(data), "this is not GPU memory");
  ASAN_UNPOISON_MEMORY_REGION(data, machine.memory[data]);
  machine.memory.erase(data);
}

void* Pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }
Physical* PhysicalOf(CUmemGenericAllocationHandle handle) {
  return std::bit_cast<Physical*>(handle);
}

// The driver's own type, because UBSan checks calls through pointers.
using Flags = unsigned long long;  // NOLINT(google-runtime-int)

CUresult PushContext(CUcontext context) {
  contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult PopContext(CUcontext* context) {
  *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult GetDevice(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult RetainContext(CUcontext* context, CUdevice device) {
  *context = &machine.gpus[device];
  return CUDA_SUCCESS;
}

CUresult GetErrorString(CUresult /*result*/, const char** text) {
  *text = "out of memory";
  return CUDA_SUCCESS;
}

CUresult GetGranularity(size_t* granule,
                        const CUmemAllocationProp* /*properties*/,
                        CUmemAllocationGranularity_flags /*flags*/) {
  *granule = kGranule;
  return CUDA_SUCCESS;
}

CUresult Reserve(CUdeviceptr* address, size_t size, size_t /*alignment*/,
                 CUdeviceptr /*hint*/, Flags /*flags*/) {
  Require(size > 0 && size % kGranule == 0,
          "a reservation is not whole granules");
  *address = std::bit_cast<CUdeviceptr>(
      mmap(nullptr, size, PROT_NONE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  return CUDA_SUCCESS;
}

CUresult FreeAddresses(CUdeviceptr address, size_t size) {
  const auto lock = Enter();
  Require(!machine.memory.contains(Pointer(address)),
          "a range is freed while it is mapped");
  munmap(Pointer(address), size);
  return CUDA_SUCCESS;
}

CUresult Create(CUmemGenericAllocationHandle* handle, size_t size,
                const CUmemAllocationProp* properties, Flags /*flags*/) {
  const auto lock = Enter();
  Require(size > 0 && size % kGranule == 0,
          "an allocation is not whole granules");
  CUctx_st& gpu = machine.gpus[properties->location.id];
  if (std::cmp_greater(size, gpu.free_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  gpu.free_bytes -= size;
  const int descriptor = memfd_create("simulated-gpu", MFD_CLOEXEC);
  Require(ftruncate(descriptor, size) == 0, "the host is out of memory");
  *handle = std::bit_cast<CUmemGenericAllocationHandle>(
      new Physical{descriptor, size, &gpu});
  return CUDA_SUCCESS;
}

CUresult Release(CUmemGenericAllocationHandle handle) {
  const auto lock = Enter();
  const std::unique_ptr<Physical> physical(PhysicalOf(handle));
  if (physical->payer != nullptr) physical->payer->free_bytes += physical->size;
  close(physical->descriptor);
  return CUDA_SUCCESS;
}

CUresult Export(void* descriptor, CUmemGenericAllocationHandle handle,
                CUmemAllocationHandleType /*type*/, Flags /*flags*/) {
  *static_cast<int*>(descriptor) = dup(PhysicalOf(handle)->descriptor);
  return CUDA_SUCCESS;
}

CUresult Import(CUmemGenericAllocationHandle* handle, void* shared,
                CUmemAllocationHandleType /*type*/) {
  const int descriptor = dup(static_cast<int>(std::bit_cast<intptr_t>(shared)));
  const auto size = static_cast<size_t>(lseek(descriptor, 0, SEEK_END));
  *handle = std::bit_cast<CUmemGenericAllocationHandle>(
      new Physical{descriptor, size, nullptr});
  return CUDA_SUCCESS;
}

CUresult Map(CUdeviceptr address, size_t size, size_t /*offset*/,
             CUmemGenericAllocationHandle handle, Flags /*flags*/) {
  const auto lock = Enter();
  Require(size == PhysicalOf(handle)->size, "an allocation is mapped in part");
  Require(!machine.memory.contains(Pointer(address)),
          "an address is mapped twice");
  Track(mmap(Pointer(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED,
             PhysicalOf(handle)->descriptor, 0),
        size);
  return CUDA_SUCCESS;
}

CUresult Unmap(CUdeviceptr address, size_t size) {
  const auto lock = Enter();
  Untrack(Pointer(address));
  mprotect(Pointer(address), size, PROT_NONE);
  return CUDA_SUCCESS;
}

CUresult SetAccess(CUdeviceptr address, size_t size,
                   const CUmemAccessDesc* access, size_t /*count*/) {
  const bool writable = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  mprotect(Pointer(address), size, PROT_READ | (writable ? PROT_WRITE : 0));
  return CUDA_SUCCESS;
}

}  // namespace

cudaError_t jagfeed::cuda::LaunchGather(Tables tables, int64_t tiles,
                                        cudaStream_t stream) {
  Require(tiles > 0, "a grid is empty");
  return Queue(stream, [tables, tiles] {
    for (int64_t block = tiles - 1; block >= 0; --block) {
      for (int thread = 0; thread < kThreads; ++thread)
        GatherThread(tables, block, thread);
    }
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(
    const char* name, void** function, unsigned /*version*/,
    unsigned long long /*flags*/,  // NOLINT(google-runtime-int)
    cudaDriverEntryPointQueryResult* /*result*/) {
  const auto address = [](auto* typed) {
    return reinterpret_cast<void*>(typed);
  };
  *function = std::map<std::string, void*>{
      {"cuCtxPopCurrent", address(PopContext)},
      {"cuCtxPushCurrent", address(PushContext)},
      {"cuDeviceGet", address(GetDevice)},
      {"cuDevicePrimaryCtxRetain", address(RetainContext)},
      {"cuGetErrorString", address(GetErrorString)},
      {"cuMemAddressFree", address(FreeAddresses)},
      {"cuMemAddressReserve", address(Reserve)},
      {"cuMemCreate", address(Create)},
      {"cuMemExportToShareableHandle", address(Export)},
      {"cuMemGetAllocationGranularity", address(GetGranularity)},
      {"cuMemImportFromShareableHandle", address(Import)},
      {"cuMemMap", address(Map)},
      {"cuMemRelease", address(Release)},
      {"cuMemSetAccess", address(SetAccess)},
      {"cuMemUnmap", address(Unmap)}}[name];
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t /*error*/) {
  return "simulated failure";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kGpus;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  properties->uuid.bytes[0] = static_cast<char>(1 + ordinal);
  properties->totalGlobalMem = CUctx_st().free_bytes;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(
    cudaStreamCaptureMode* /*mode*/) {
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -1;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream,
                                         unsigned /*flags*/, int priority) {
  const auto lock = Enter();
  *stream = &machine.streams.emplace_back();
  (*stream)->is_lazy = priority < 0;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = Enter();
  RunUntil(Find(stream), EndOf(Find(stream)));
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned /*flags*/) {
  return Queue(stream, [awaited = *event] {
    RunUntil(*awaited.stream, awaited.position);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st();
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = Enter();
  *event = {&Find(stream), EndOf(Find(stream))};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto lock = Enter();
  RunUntil(*event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool,
                              const cudaMemPoolProps* /*properties*/) {
  *pool = nullptr;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/,
                                    cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** data, size_t size,
                                    cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  const auto lock = Enter();
  if (std::cmp_greater(size, contexts.back()->free_bytes) ||
      posix_memalign(data, 256, size) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*data, 0xa5, size);
  Track(*data, size);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  Queue(stream, [data] {
    std::memset(data, 0xdd, machine.memory[data]);
    Untrack(data);
    free(data);
  });
  return Find(stream).is_lazy ? cudaSuccess : cudaStreamSynchronize(stream);
}

cudaError_t cudaHostAlloc(void** data, size_t size, unsigned /*flags*/) {
  return posix_memalign(data, 4096, size) == 0 ? cudaSuccess
                                               : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* data) {
  free(data);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size,
                            cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  return Queue(stream, [=] { std::memcpy(to, from, size); });
}

// NOLINTEND(readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
