// What one launch of the kernel is to do.
//
// It fills any number of *outputs*: a batch's fields, masks and positions. Each
// is a sorted list of *pieces*, with padding between them. The host places the
// pieces, with the code that it pads with itself. The work is divided by the
// bytes of the outputs, whatever the rows' sizes: a *tile* for each block, and
// in that, 16-byte *chunks* for each thread.

#ifndef JAGFEED_CORE_CUDA_TABLES_H_
#define JAGFEED_CORE_CUDA_TABLES_H_

#include <cstddef>
#include <cstdint>

#include "jagfeed/core/tensor/conversion.h"
#include "jagfeed/core/tensor/walk.h"

namespace jagfeed::cuda {

inline constexpr int kThreads = 256;  // In a block.
inline constexpr int kChunkBytes = 16;
inline constexpr int kChunksPerThread = 4;
inline constexpr int kTileChunks = kThreads * kChunksPerThread;

// A stretch of an output that is not padding.
struct Piece {
  // In bytes, as if the output were not converted.
  int64_t start;
  int64_t end;
  const std::byte* from = nullptr;  // Null for Tables::staged.
  // How far along its source it starts or, in a mark, its value.
  int64_t offset = 0;
  // If it is strided. The first of these loops is over the bytes of a run.
  int32_t first_loop = 0;
  int32_t loops = 0;
};

// What an output's pieces hold. Counts are int64, and a constant is repeated to
// fill 32 bits.
enum class Content : uint8_t { kValues, kConstants, kCounts };

struct Output {
  std::byte* to = nullptr;  // Has room for whole chunks.
  int64_t size = 0;
  uint64_t pad = 0;  // The element, repeated.
  // Of a chunk, before and after the steps. It has as many elements as
  // kChunkBytes holds of the widest dtype on the way.
  int32_t input_bytes = kChunkBytes;
  int32_t bytes = kChunkBytes;
  int32_t first_step = 0;
  int32_t steps = 0;
  Content content = Content::kValues;
};

struct alignas(16) Tile {
  int32_t output;
  int32_t number;  // Within the output.
  // Those that reach into it.
  int32_t first_piece;
  int32_t end_piece;
};

// The kernel's argument. These are addresses on the GPU.
struct Tables {
  const Tile* tiles;
  const Output* outputs;
  const Piece* pieces;
  const Loop* loops;
  const ElementStep* steps;
  const std::byte* staged;  // The values that came from the host.
  int32_t* misfit;          // Set if a value does not fit a step.
};

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_TABLES_H_
