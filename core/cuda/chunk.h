// A thread's 16 bytes of work, which stay in registers from load to store.

#ifndef JAGFEED_CORE_CUDA_CHUNK_H_
#define JAGFEED_CORE_CUDA_CHUNK_H_

#include <bit>
#include <cstdint>
#include <cstring>

#include "jagfeed/core/base/host_device.h"
#include "jagfeed/core/cuda/tables.h"
#include "jagfeed/core/tensor/element_math.h"

namespace jagfeed::cuda {

struct alignas(kChunkBytes) Bits {
  uint64_t low = 0;
  uint64_t high = 0;
};

// Elements side by side, and a mask that is all ones on those that are real.
struct Chunk {
  Bits values;
  Bits real;
};

// Bytes [begin, end) of a chunk, which are contiguous in memory too.
struct Part {
  // The address that the chunk's byte 0 would have or, in a mark, the value.
  uint64_t source = 0;
  int begin = 0;
  int end = 0;
};

// Aligned words as they were loaded, of which `skew` bytes precede the chunk.
struct Words {
  uint32_t at[5] = {};
  int skew = 0;
};

// Starts the loads, and uses none of them, so the thread need not wait yet. It
// reads only aligned words that hold some of the part.
JAGFEED_HOST_DEVICE inline Words Fetch(const Part& part) {
  Words words = {.skew = static_cast<int>(part.source % 4)};
  if (part.source % kChunkBytes == 0 && part.end - part.begin == kChunkBytes) {
    struct alignas(kChunkBytes) Four {
      uint32_t at[4];
    };
    const Four four = *std::bit_cast<const Four*>(part.source);
    return {{four.at[0], four.at[1], four.at[2], four.at[3]}};
  }
  JAGFEED_UNROLLED
  for (int i = 0; i < 5; ++i) {
    const int place = 4 * i - words.skew;
    if (place < part.end && place + 4 > part.begin && part.end > 0) {
      words.at[i] = *std::bit_cast<const uint32_t*>(part.source + place);
    }
  }
  return words;
}

JAGFEED_HOST_DEVICE inline Bits Align(const Words& words) {
  const auto word = [&](int i) -> uint64_t {
    return static_cast<uint32_t>(
        (uint64_t{words.at[i + 1]} << 32 | words.at[i]) >> 8 * words.skew);
  };
  return {word(1) << 32 | word(0), word(3) << 32 | word(2)};
}

// Adds the part of `bits` that the part covers.
JAGFEED_HOST_DEVICE inline void Merge(const Bits& bits, const Part& part,
                                      Chunk& chunk) {
  const auto first = [](int bytes) {
    return bytes >= 8   ? ~uint64_t{0}
           : bytes <= 0 ? 0
                        : (uint64_t{1} << 8 * bytes) - 1;
  };
  const uint64_t low = first(part.end) & ~first(part.begin);
  const uint64_t high = first(part.end - 8) & ~first(part.begin - 8);
  chunk = {{chunk.values.low | (bits.low & low),
            chunk.values.high | (bits.high & high)},
           {chunk.real.low | low, chunk.real.high | high}};
}

// Replaces each element x with the y of compute(x, y). Returns whether that was
// true for all the real ones.
template <typename From, typename To>
JAGFEED_HOST_DEVICE bool ComputeEach(Chunk& chunk, auto compute) {
  constexpr int kCount =
      kChunkBytes / (sizeof(From) > sizeof(To) ? sizeof(From) : sizeof(To));
  Chunk result;
  bool fit = true;
  JAGFEED_UNROLLED
  for (int i = 0; i < kCount; ++i) {
    const int from_bit = i * 8 * sizeof(From);
    const int to_bit = i * 8 * sizeof(To);
    const auto element = [&](const Bits& bits) {
      return (from_bit < 64 ? bits.low : bits.high) >> from_bit % 64;
    };
    const auto place = [&](uint64_t element, Bits& bits) {
      (to_bit < 64 ? bits.low : bits.high) |= element << to_bit % 64;
    };
    const bool real = element(chunk.real) % 2 == 1;
    const uint64_t input = element(chunk.values);
    uint64_t output = 0;
    From x;
    To y;
    std::memcpy(static_cast<void*>(&x), &input, sizeof x);
    fit &= compute(x, y) | !real;
    std::memcpy(&output, &y, sizeof y);
    place(output, result.values);
    place(real ? ~uint64_t{0} >> (64 - 8 * sizeof y) : 0, result.real);
  }
  chunk = result;
  return fit;
}

// Returns whether the real elements fit.
JAGFEED_HOST_DEVICE inline bool RunStep(const ElementStep& step, Chunk& chunk) {
  return VisitElement(step.from, [&]<typename From>(From) {
    if (step.from == step.to) {
      return WithFormula<From>(step.formula, [&](auto compute) {
        return ComputeEach<From, From>(chunk, compute);
      });
    }
    return VisitElement(step.to, [&]<typename To>(To) {
      return ComputeEach<From, To>(
          chunk, [](From x, To& y) { return CastElement(x, y); });
    });
  });
}

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_CHUNK_H_
