// The body of the kernel, which does what tables.h describes. Threads share no
// memory and never wait for each other, so tests can run them one by one on the
// CPU.

#ifndef JAGFEED_CORE_CUDA_KERNEL_H_
#define JAGFEED_CORE_CUDA_KERNEL_H_

#include <bit>
#include <cstdint>

#include "jagfeed/core/base/host_device.h"
#include "jagfeed/core/cuda/chunk.h"
#include "jagfeed/core/cuda/tables.h"

namespace jagfeed::cuda {

// One block's view of the tables. Places count bytes, as a Piece's do.
class TileReader {
 public:
  JAGFEED_HOST_DEVICE TileReader(const Tables& tables, int64_t block)
      : tables_(tables),

        tile_(tables.tiles[block]),
        output_(tables.outputs[tile_.output]) {}

  JAGFEED_HOST_DEVICE int first_piece() const { return tile_.first_piece; }

  // The place of one of the tile's chunks.
  JAGFEED_HOST_DEVICE int64_t PlaceOf(int chunk) const {
    return (int64_t{tile_.number} * kTileChunks + chunk) * output_.input_bytes;
  }

  // The first piece from `low` on that ends after `at`, or the tile's end.
  JAGFEED_HOST_DEVICE int FindPiece(int low, int64_t at) const {
    for (int high = tile_.end_piece; low < high;) {
      const int middle = (low + high) / 2;
      tables_.pieces[middle].end > at ? high = middle : low = middle + 1;
    }
    return low;
  }

  // Whether that piece begins before the end of the chunk at `place`.
  JAGFEED_HOST_DEVICE bool Reaches(int piece, int64_t place) const {
    return piece < tile_.end_piece &&
           tables_.pieces[piece].start < place + output_.input_bytes;
  }

  // The next part of the chunk at `place`, past its first `done` bytes, from a
  // piece that reaches it. Moves to the next piece if this uses it up.
  JAGFEED_HOST_DEVICE Part NextPart(int& index, int64_t place, int done) const {
    const Piece& piece = tables_.pieces[index];
    const int64_t at = piece.start > place + done ? piece.start : place + done;
    int64_t end = piece.end;
    uint64_t source = piece.offset;
    if (output_.content == Content::kCounts)
      source += (place - piece.start) >> 3;
    if (output_.content == Content::kValues) {
      int64_t offset = piece.offset + (at - piece.start);
      source = std::bit_cast<uint64_t>(piece.from != nullptr ? piece.from
                                                             : tables_.staged);
      for (int i = 0; i < piece.loops; ++i) {
        const auto [count, stride] = tables_.loops[piece.first_loop + i];
        if (i == 0 && at + count - offset % count < end)
          end = at + count - offset % count;
        source += offset % count * stride;
        offset /= count;
      }
      source += offset - (at - place);
    }
    if (end > place + output_.input_bytes) end = place + output_.input_bytes;
    if (end == piece.end) ++index;
    return {source, static_cast<int>(at - place),
            static_cast<int>(end - place)};
  }

  JAGFEED_HOST_DEVICE Words Load(const Part& part) const {
    if (output_.content == Content::kValues) return Fetch(part);
    const auto low = static_cast<uint32_t>(part.source);
    if (output_.content == Content::kConstants) return {{low, low, low, low}};
    const uint64_t next = part.source + 1;
    return {{low, static_cast<uint32_t>(part.source >> 32),
             static_cast<uint32_t>(next), static_cast<uint32_t>(next >> 32)}};
  }

  // Converts, pads and stores a chunk whose first part was loaded. Any others
  // are from `piece` on.
  JAGFEED_HOST_DEVICE void Finish(int number, const Part& first,
                                  const Words& words, int piece) const {
    const int64_t place = PlaceOf(number);
    const int64_t offset =
        (int64_t{tile_.number} * kTileChunks + number) * output_.bytes;
    if (offset >= output_.size) return;
    Chunk chunk;
    if (first.end > 0) {
      Merge(Align(words), first, chunk);
      for (int done = first.end;
           done < output_.input_bytes && Reaches(piece, place);) {
        const Part part = NextPart(piece, place, done);
        Merge(Align(Load(part)), part, chunk);
        done = part.end;
      }
      for (int i = 0; i < output_.steps; ++i) {
        if (!RunStep(tables_.steps[output_.first_step + i], chunk))
          *tables_.misfit = 1;
      }
    }
    const Bits bits = {
        (chunk.values.low & chunk.real.low) | (output_.pad & ~chunk.real.low),
        (chunk.values.high & chunk.real.high) |
            (output_.pad & ~chunk.real.high)};
    std::byte* to = output_.to + offset;
    switch (output_.bytes) {
      case 2: *reinterpret_cast<uint16_t*>(to) = bits.low; break;
      case 4: *reinterpret_cast<uint32_t*>(to) = bits.low; break;
      case 8: *reinterpret_cast<uint64_t*>(to) = bits.low; break;
      default: *reinterpret_cast<Bits*>(to) = bits;
    }
  }

 private:
  const Tables& tables_;
  const Tile tile_;
  const Output output_;
};

// One thread's work: kChunksPerThread chunks of its block's tile. Most are all
// padding, or have one part. It finds the first part of each, then loads them
// all, and only then uses any, so that their latencies overlap.
JAGFEED_HOST_DEVICE inline void GatherThread(const Tables& tables,
                                             int64_t block, int thread) {
  const TileReader tile(tables, block);
  Part parts[kChunksPerThread];
  int next_pieces[kChunksPerThread];
  int piece = tile.first_piece();
  JAGFEED_UNROLLED
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int64_t place = tile.PlaceOf(i * kThreads + thread);
    piece = tile.FindPiece(piece, place);
    if (tile.Reaches(piece, place))
      parts[i] = tile.NextPart(piece, place, /*done=*/0);
    next_pieces[i] = piece;
  }

  Words words[kChunksPerThread];
  JAGFEED_UNROLLED
  for (int i = 0; i < kChunksPerThread; ++i) words[i] = tile.Load(parts[i]);

  // Finish holds every cast, and is too large to unroll. The arrays move up, so
  // that their indices are constant, and they can stay in registers.
  JAGFEED_ROLLED
  for (int i = 0; i < kChunksPerThread; ++i) {
    tile.Finish(i * kThreads + thread, parts[0], words[0], next_pieces[0]);
    JAGFEED_UNROLLED
    for (int later = 1; later < kChunksPerThread; ++later) {
      parts[later - 1] = parts[later];
      words[later - 1] = words[later];
      next_pieces[later - 1] = next_pieces[later];
    }
  }
}

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_KERNEL_H_
