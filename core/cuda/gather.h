#ifndef JAGFEED_CORE_CUDA_GATHER_H_
#define JAGFEED_CORE_CUDA_GATHER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/cuda/gpu.h"
#include "jagfeed/core/cuda/tables.h"

namespace jagfeed::cuda {

// Prepares one launch of the kernel, and makes it. Not thread-safe.
//
// Values that are on the GPU are only referred to. Any others are *staged*: put
// in pinned memory, unpadded and unconverted, to go up in one copy with the
// tables.
class Gather {
 public:
  // Staging starts with room for `expected_bytes`.
  Gather(Gpu& gpu, int64_t expected_bytes)
      : gpu_(gpu), expected_bytes_(expected_bytes) {}

  // Adds an output for the values that `read` writes. The arguments are those
  // of a FieldFiller.
  absl::Status AddValues(const BatchField& field,
                         std::span<const int64_t> extents,
                         const Conversion& conversion,
                         absl::FunctionRef<absl::Status(ValueSink&)> read);

  absl::Status AddMark(const BatchField& field, Mark mark);

  // Returns the outputs in order, while they are being filled. If a conversion
  // may fail, it waits to see; a value that does not fit is INVALID_ARGUMENT.
  absl::StatusOr<std::vector<Tensor>> Launch();

  int64_t staged_bytes() const { return staged_bytes_; }

 private:
  class PieceSink;

  // Its pieces come next.
  Output& BeginOutput(const Tensor& blank, Content content);
  absl::Status EndOutput();
  void AddPiece(const Piece& piece);

  // These return where the bytes are in the staging buffer.
  int64_t Stage(Bytes bytes);
  int64_t StageAligned(Bytes bytes);

  Gpu& gpu_;
  const int64_t expected_bytes_;

  std::vector<Tensor> tensors_;  // With no buffers yet.
  std::vector<Output> outputs_;
  std::vector<Tile> tiles_;
  std::vector<Piece> pieces_;
  size_t first_piece_ = 0;  // Of the last output.
  std::vector<Loop> loops_;
  std::vector<ElementStep> steps_;
  bool may_fail_ = false;

  Buffer staging_;
  int64_t staged_bytes_ = 0;
  absl::Status failure_;  // From a sink, which cannot return one.
};

}  // namespace jagfeed::cuda

#endif  // JAGFEED_CORE_CUDA_GATHER_H_
