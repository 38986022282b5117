#ifndef JAGFEED_CORE_BASE_HOST_DEVICE_H_
#define JAGFEED_CORE_BASE_HOST_DEVICE_H_

// Marks code that the CUDA kernel shares with the CPU, and how to compile it.
#ifdef __CUDACC__
#define JAGFEED_HOST_DEVICE __host__ __device__
#define JAGFEED_UNROLLED _Pragma("unroll")
#define JAGFEED_ROLLED _Pragma("unroll 1")
#else
#define JAGFEED_HOST_DEVICE
#define JAGFEED_UNROLLED
#define JAGFEED_ROLLED
#endif

#endif  // JAGFEED_CORE_BASE_HOST_DEVICE_H_
