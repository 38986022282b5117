#ifndef JAGFEED_CORE_BASE_VECTORIZED_H_
#define JAGFEED_CORE_BASE_VECTORIZED_H_

// Marks a hot loop to be compiled for AVX2 as well, and chosen at load time.
// Clang cannot do that for templates.
#if defined(__x86_64__) && defined(__OPTIMIZE__) && !defined(__clang__) && \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define JAGFEED_VECTORIZED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define JAGFEED_VECTORIZED
#endif

#endif  // JAGFEED_CORE_BASE_VECTORIZED_H_
