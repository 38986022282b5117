#include "jagfeed/core/cuda/gather.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/lines.h"
#include "jagfeed/core/collate/marks.h"

namespace jagfeed::cuda {
namespace {

constexpr int64_t kOutputAlignment = 256;

}  // namespace

// Cuts a field's values into pieces, where its lines end.
class Gather::PieceSink final : public ValueSink {
 public:
  PieceSink(Gather& gather, const Lines& lines)
      : gather_(gather), lines_(lines) {}

  void Write(Bytes run) override {
    Place({.start = 0, .end = 0, .offset = gather_.Stage(run)},
          std::ssize(run));
  }

  bool RefersTo(Memory memory) const override { return memory == Memory::kGpu; }

  void Refer(const Walk& walk) override {
    Piece piece = {.start = 0, .end = 0, .from = walk.from};
    if (!walk.loops.empty()) {
      std::vector<Loop>& loops = gather_.loops_;
      piece.first_loop = static_cast<int32_t>(loops.size());
      piece.loops = static_cast<int32_t>(1 + walk.loops.size());
      loops.push_back({walk.run, 1});
      loops.insert(loops.end(), walk.loops.begin(), walk.loops.end());
    }
    Place(piece, walk.bytes());
  }

 private:
  void Place(Piece piece, int64_t size) {
    while (size > 0) {
      if (line_.size == 0) line_ = lines_.Next();
      const int64_t taken = std::min(size, line_.size);
      piece.start = line_.start;
      piece.end = line_.start + taken;
      gather_.AddPiece(piece);
      line_ = {piece.end, line_.size - taken};
      piece.offset += taken;
      size -= taken;
    }
  }

  Gather& gather_;
  Lines lines_;
  Lines::Line line_ = {0, 0};  // What is left of the current one.
};

absl::Status Gather::AddValues(
    const BatchField& field, std::span<const int64_t> extents,
    const Conversion& conversion,
    absl::FunctionRef<absl::Status(ValueSink&)> read) {
  const DType input =
      conversion.empty() ? field.values.dtype : conversion.input();
  Output& output = BeginOutput(field.values, Content::kValues);
  output.pad = Load<uint64_t>(field.layout->pad.data());
  int64_t widest = SizeOf(input);
  for (const ElementStep& step : conversion.element_steps())
    widest = std::max(widest, SizeOf(step.to));
  output.input_bytes = kChunkBytes / widest * SizeOf(input);
  output.bytes = kChunkBytes / widest * SizeOf(field.values.dtype);
  output.first_step = static_cast<int32_t>(steps_.size());
  output.steps = static_cast<int32_t>(conversion.steps().size());
  std::ranges::copy(conversion.element_steps(), std::back_inserter(steps_));
  may_fail_ |= conversion.may_fail();

  StageAligned({});
  PieceSink sink(
      *this, Lines(*field.layout, extents, field.values.shape, SizeOf(input)));
  JAGFEED_RETURN_IF_ERROR(read(sink));
  return EndOutput();
}

absl::Status Gather::AddMark(const BatchField& field, Mark mark) {
  if (mark == Mark::kCuSeqlens) {
    JAGFEED_ASSIGN_OR_RETURN(const Tensor bounds, MakeMarkOnHost(field, mark));
    BeginOutput(bounds, Content::kValues);
    AddPiece({.start = 0,
              .end = bounds.buffer.size(),
              .offset = StageAligned(bounds.buffer.span())});
    return EndOutput();
  }
  const Tensor blank = BlankMark(field, mark);
  BeginOutput(blank, mark == Mark::kPositionIds ? Content::kCounts
                                                : Content::kConstants);
  const int64_t size = SizeOf(blank.dtype);
  ForEachStretch(field, mark, [&](const Stretch& stretch) {
    AddPiece({.start = stretch.start * size,
              .end = (stretch.start + stretch.length) * size,
              .offset = stretch.value * (size == 1 ? 0x01010101 : 1)});
  });
  return EndOutput();
}

Output& Gather::BeginOutput(const Tensor& blank, Content content) {
  first_piece_ = pieces_.size();
  tensors_.push_back({blank.dtype, blank.shape});
  return outputs_.emplace_back(Output{
      .size =
          SaturatingMultiply(blank.shape.CellElements(), SizeOf(blank.dtype)),

      .content = content});
}

void Gather::AddPiece(const Piece& piece) {
  // A stream's messages may end inside an element, and a piece may not.
  if (pieces_.size() > first_piece_ &&
      outputs_.back().content == Content::kValues) {
    Piece& last = pieces_.back();
    if (last.end == piece.start && last.from == piece.from &&
        last.loops == piece.loops && last.first_loop == piece.first_loop &&
        last.offset + (last.end - last.start) == piece.offset) {
      last.end = piece.end;
      return;
    }
  }
  if (std::ssize(pieces_) < kMaxGpuPieces) return pieces_.push_back(piece);
  if (failure_.ok()) {
    failure_ = ResourceExhausted("a batch on a GPU may have ", kMaxGpuPieces,
                                 " stretches of values");
  }
}

absl::Status Gather::EndOutput() {
  JAGFEED_RETURN_IF_ERROR(failure_);
  const Output& output = outputs_.back();
  if (output.size > kMaxBatchBytes * int64_t{sizeof(int64_t)}) {
    return ResourceExhausted("a tensor of shape ",
                             tensors_.back().shape.ToString(), " is too large");
  }
  const auto count = static_cast<int32_t>(pieces_.size());
  const auto first = static_cast<int32_t>(first_piece_);
  Tile tile = {static_cast<int32_t>(outputs_.size() - 1), 0, first, first};
  for (int64_t chunk = 0; chunk * output.bytes < output.size;
       chunk += kTileChunks, ++tile.number) {
    const int64_t start = chunk * output.input_bytes;
    const int64_t end = start + kTileChunks * output.input_bytes;
    while (tile.first_piece < count && pieces_[tile.first_piece].end <= start)
      ++tile.first_piece;
    while (tile.end_piece < count && pieces_[tile.end_piece].start < end)
      ++tile.end_piece;
    tiles_.push_back(tile);
  }
  return absl::OkStatus();
}

int64_t Gather::Stage(Bytes bytes) {
  const int64_t end = staged_bytes_ + std::ssize(bytes);
  if (end > staging_.size() && failure_.ok()) {
    // Pinning is slow, so it is done in few sizes, which the pool can reuse.
    const auto size = static_cast<uint64_t>(std::max(end, expected_bytes_));
    absl::StatusOr<Buffer> larger = gpu_.AllocatePinned(std::bit_ceil(size));
    failure_ = larger.status();
    if (larger.ok()) {
      std::copy_n(staging_.data(), std::min(staged_bytes_, staging_.size()),
                  larger->data());
      staging_ = *std::move(larger);
    }
  }
  if (failure_.ok()) std::ranges::copy(bytes, staging_.data() + staged_bytes_);
  return std::exchange(staged_bytes_, end);
}

int64_t Gather::StageAligned(Bytes bytes) {
  static constexpr std::array<std::byte, kChunkBytes> kZeros = {};
  Stage(
      Bytes(kZeros).first(RoundUp(staged_bytes_, kChunkBytes) - staged_bytes_));
  return Stage(bytes);
}

absl::StatusOr<std::vector<Tensor>> Gather::Launch() {
  int64_t size = 0;
  for (const Output& output : outputs_)
    size += RoundUp(output.size, kOutputAlignment);
  JAGFEED_ASSIGN_OR_RETURN(const std::shared_ptr<Block> block,
                           gpu_.Allocate(size));
  std::byte* next = block->data();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i].to = next;
    tensors_[i].buffer = Buffer({block, next}, outputs_[i].size);
    tensors_[i].gpu = block;
    next += RoundUp(outputs_[i].size, kOutputAlignment);
  }

  const int64_t tiles = StageAligned(AsBytes(tiles_));
  const int64_t outputs = StageAligned(AsBytes(outputs_));
  const int64_t pieces = StageAligned(AsBytes(pieces_));
  const int64_t loops = StageAligned(AsBytes(loops_));
  const int64_t steps = StageAligned(AsBytes(steps_));
  const int64_t misfit = StageAligned(AsBytes(std::array<int32_t, 1>{0}));
  JAGFEED_RETURN_IF_ERROR(failure_);
  JAGFEED_ASSIGN_OR_RETURN(const std::shared_ptr<Block> scratch,
                           gpu_.Allocate(staged_bytes_));
  const std::byte* staged = scratch->data();
  const Tables tables = {reinterpret_cast<const Tile*>(staged + tiles),
                         reinterpret_cast<const Output*>(staged + outputs),
                         reinterpret_cast<const Piece*>(staged + pieces),
                         reinterpret_cast<const Loop*>(staged + loops),
                         reinterpret_cast<const ElementStep*>(staged + steps),
                         staged,
                         reinterpret_cast<int32_t*>(staging_.data() + misfit)};

  JAGFEED_RETURN_IF_ERROR(
      gpu_.Upload(staging_.First(staged_bytes_), scratch->data()));
  if (!tiles_.empty())
    JAGFEED_RETURN_IF_ERROR(gpu_.Launch(tables, std::ssize(tiles_)));
  JAGFEED_RETURN_IF_ERROR(block->MarkFilled());
  if (may_fail_) {
    JAGFEED_RETURN_IF_ERROR(block->WaitUntilFilled());
    if (*tables.misfit != 0)
      return InvalidArgument("a value does not fit its dtype");
  }
  return std::move(tensors_);
}

}  // namespace jagfeed::cuda
