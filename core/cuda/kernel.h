// The body of the kernel, which does what tables.h describes. Threads share no
// memory and never wait for each other, so tests can run them one by one on the
// CPU.

#ifndef JAGFEED_CORE_CUDA_KERNEL_H_
#define JAGFEED_CORE_CUDA_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "jagfeed/core/base/host_device.h"
#include "jagfeed/core/cuda/tables.h"
#include "jagfeed/core/tensor/element_math.h"

namespace jagfeed::cuda {
namespace kernel {

struct alignas(kChunkBytes) Chunk {
  uint64_t low;
  uint64_t high;
};

// Bytes that are contiguous in memory.
struct Source {
  const std::byte* from;
  int64_t size;
};

// Unlike memcpy, this tells the compiler that the address is aligned.
template <typename T>
JAGFEED_HOST_DEVICE T Fetch(const std::byte* from) {
  return *reinterpret_cast<const T*>(from);
}

JAGFEED_HOST_DEVICE inline uint64_t FetchElement(const std::byte* from,
                                                 int shift) {
  switch (shift) {
    case 0: return Fetch<uint8_t>(from);
    case 1: return Fetch<uint16_t>(from);
    case 2: return Fetch<uint32_t>(from);
    default: return Fetch<uint64_t>(from);
  }
}

// At any alignment. It reads only aligned words that hold some of the chunk.
JAGFEED_HOST_DEVICE inline Chunk FetchChunk(const std::byte* from) {
  const auto address = reinterpret_cast<uintptr_t>(from);
  if (address % kChunkBytes == 0) return Fetch<Chunk>(from);
  const int skew = static_cast<int>(address % 4);
  uint64_t words[5];
  for (int i = 0; i < 5; ++i) {
    words[i] = i < 4 || skew > 0 ? Fetch<uint32_t>(from - skew + 4 * i) : 0;
  }
  const auto word = [&](int i) -> uint64_t {
    return static_cast<uint32_t>((words[i + 1] << 32 | words[i]) >> 8 * skew);
  };
  return {word(1) << 32 | word(0), word(3) << 32 | word(2)};
}

// The first of the tile's pieces that ends after `at`, or else their end.
JAGFEED_HOST_DEVICE inline int FindPiece(const Tables& tables, const Tile& tile,
                                         int64_t at) {
  int low = tile.first_piece;
  for (int high = tile.end_piece; low < high;) {
    const int middle = (low + high) / 2;
    tables.pieces[middle].end > at ? high = middle : low = middle + 1;
  }
  return low;
}

// Where the value at `at`, which is in the piece, comes from.
JAGFEED_HOST_DEVICE inline Source Locate(const Tables& tables,
                                         const Piece& piece, int64_t at) {
  const std::byte* from = piece.from != nullptr ? piece.from : tables.staged;
  int64_t offset = piece.offset + (at - piece.start);
  const int64_t left = piece.end - at;
  if (piece.loops == 0) return {from + offset, left};

  const Loop* loops = tables.loops + piece.first_loop;
  const int64_t left_in_run = loops[0].count - offset % loops[0].count;
  for (int i = 0; i < piece.loops; ++i) {
    from += offset % loops[i].count * loops[i].stride;
    offset /= loops[i].count;
  }
  return {from, left_in_run < left ? left_in_run : left};
}

// Replaces each element x with the y of compute(x, y). Returns whether that was
// true for all those whose bits are set in `real`.
template <typename From, typename To>
JAGFEED_HOST_DEVICE bool ComputeEach(uint64_t* elements, int count,
                                     unsigned real, auto compute) {
  unsigned misfits = 0;
  JAGFEED_ROLLED
  for (int i = 0; i < count; ++i) {
    const uint64_t input = elements[i];
    uint64_t output = 0;
    From x;
    To y;
    std::memcpy(static_cast<void*>(&x), &input, sizeof x);
    misfits |= unsigned{!compute(x, y)} << i;
    std::memcpy(&output, &y, sizeof y);
    elements[i] = output;
  }
  return (misfits & real) == 0;
}

JAGFEED_HOST_DEVICE inline bool RunStep(const ElementStep& step,
                                        uint64_t* elements, int count,
                                        unsigned real) {
  return VisitElement(step.from, [&]<typename From>(From) {
    if (step.from == step.to) {
      return WithFormula<From>(step.formula, [&](auto compute) {
        return ComputeEach<From, From>(elements, count, real, compute);
      });
    }
    return VisitElement(step.to, [&]<typename To>(To) {
      return ComputeEach<From, To>(elements, count, real, [](From x, To& y) {
        return CastElement(x, y);
      });
    });
  });
}

// Makes any chunk, an element at a time.
JAGFEED_HOST_DEVICE inline Chunk Assemble(const Tables& tables,
                                          const Tile& tile,
                                          const Output& output, int64_t first) {
  const int shift = output.input_shift;
  const int count = kChunkBytes >> output.shift;
  const int64_t end = first + (count << shift);
  uint64_t elements[kChunkBytes];
  unsigned real = 0;
  for (int i = FindPiece(tables, tile, first); i < tile.end_piece; ++i) {
    const Piece piece = tables.pieces[i];
    if (piece.start >= end) break;
    Source source = {nullptr, 0};
    for (int64_t at = piece.start > first ? piece.start : first;
         at < piece.end && at < end; at += 1 << shift) {
      const int place = static_cast<int>(at - first) >> shift;
      real |= 1U << place;
      if (output.content != Content::kValues) {
        const bool counts = output.content == Content::kCounts;
        elements[place] =
            piece.offset + (counts ? (at - piece.start) >> shift : 0);
        continue;
      }
      if (source.size == 0) source = Locate(tables, piece, at);
      elements[place] = FetchElement(source.from, shift);
      source = {source.from + (1 << shift), source.size - (1 << shift)};
    }
  }

  for (int i = 0; i < count && output.steps > 0; ++i) {
    if ((real >> i & 1) == 0) elements[i] = 0;
  }
  for (int i = 0; i < output.steps; ++i) {
    if (!RunStep(tables.steps[output.first_step + i], elements, count, real)) {
      *tables.misfit = 1;
    }
  }

  Chunk chunk = {0, 0};
  const int bits = 8 << output.shift;
  const uint64_t pad = output.pad >> (64 - bits);
  for (int i = 0; i < count; ++i) {
    const uint64_t placed = (real >> i & 1 ? elements[i] : pad)
                            << i * bits % 64;
    i* bits < 64 ? chunk.low |= placed : chunk.high |= placed;
  }
  return chunk;
}

}  // namespace kernel

// One thread's work: kChunksPerThread chunks of its block's tile. Most are all
// padding, or one contiguous copy. The loads of those are all started before
// any is stored, so that their latencies overlap.
JAGFEED_HOST_DEVICE inline void GatherThread(const Tables& tables,
                                             int64_t block, int thread) {
  using kernel::Chunk;
  const Tile tile = tables.tiles[block];
  const Output output = tables.outputs[tile.output];
  const bool copies = output.content == Content::kValues && output.steps == 0;
  const auto place = [&](int i) {
    return tile.number * kTileBytes + (i * kThreads + thread) * kChunkBytes;
  };
  const auto store = [&](int i, Chunk chunk) {
    *reinterpret_cast<Chunk*>(output.to + place(i)) = chunk;
  };

  Chunk chunks[kChunksPerThread];
  unsigned mixed = 0;
  JAGFEED_UNROLLED
  for (int i = 0; i < kChunksPerThread; ++i) {
    chunks[i] = {output.pad, output.pad};
    const int64_t at = output.ToInput(place(i));
    const int found = kernel::FindPiece(tables, tile, at);
    if (found == tile.end_piece) continue;
    const Piece& piece = tables.pieces[found];
    if (piece.start >= at + output.ToInput(kChunkBytes)) continue;
    const kernel::Source source = copies && piece.start <= at
                                      ? kernel::Locate(tables, piece, at)
                                      : kernel::Source{nullptr, 0};
    if (source.size >= kChunkBytes) {
      chunks[i] = kernel::FetchChunk(source.from);
    } else {
      mixed |= 1U << i;
    }
  }

  JAGFEED_UNROLLED
  for (int i = 0; i < kChunksPerThread; ++i) {
    if (place(i) < output.size && (mixed >> i & 1) == 0) store(i, chunks[i]);
  }
  JAGFEED_ROLLED
  for (int i = 0; mixed != 0; ++i, mixed /= 2) {
    if (mixed % 2 == 0) continue;
    store(i, kernel::Assemble(tables, tile, output, output.ToInput(place(i))));
  }
}

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_KERNEL_H_
