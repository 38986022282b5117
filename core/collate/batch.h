#ifndef JAGFEED_CORE_COLLATE_BATCH_H_
#define JAGFEED_CORE_COLLATE_BATCH_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/tensor/cuts.h"
#include "jagfeed/core/tensor/tensor.h"

namespace jagfeed {

struct BatchField;

// The tensors that describe a field's tokens.
enum class Mark : uint8_t { kMask, kPositionIds, kSegmentIds, kCuSeqlens };
inline constexpr int kMarks = 4;

// Makes them for a field that is on a GPU. Thread-safe.
class GpuMarks {
 public:
  virtual ~GpuMarks() = default;
  virtual absl::StatusOr<Tensor> Make(const BatchField& field, Mark mark) = 0;
};

// One field of a batch.
//
// The methods describe where the rows lie. They work from the rows' shapes and
// never from the values, so a real value that equals the pad is not masked.
// Each call makes a new tensor. A row's length is its first axis; that of a
// scalar is 1. A *segment* is a row or, in a row that was joined from several
// documents, one of those.
struct BatchField {
  int64_t Length(int64_t row) const {
    const Shape& shape = layout->field.shape;
    if (shape.rank() == 0) return 1;
    if (shape[0] != kVaries) return shape[0];
    return extents[shape.rank() == 1 ? row : row * shape.varying_axes()];
  }

  // int64 [rows]. This and the next are on the host, and the rest are where the
  // values are.
  absl::StatusOr<Tensor> Lengths() const;
  // int64 [rows, rank].
  absl::StatusOr<Tensor> Shapes() const;
  // bool, true on real values: [rows, ...the varying axes] if padded, and else
  // shaped like PositionIds.
  absl::StatusOr<Tensor> Mask() const { return Make(Mark::kMask); }
  // int64 [rows, length], [tokens] or [packs, pack_length]. Counts from 0 on
  // each segment's first token, and is 0 on padding.
  absl::StatusOr<Tensor> PositionIds() const {
    return Make(Mark::kPositionIds);
  }
  // int32, shaped like PositionIds. Counts segments from 1 along the last axis,
  // and is 0 on padding.
  absl::StatusOr<Tensor> SegmentIds() const { return Make(Mark::kSegmentIds); }
  // int32: the bounds of the segments in the flattened batch. Any stretch of
  // padding is a segment of its own.
  absl::StatusOr<Tensor> CuSeqlens() const { return Make(Mark::kCuSeqlens); }

  absl::StatusOr<Tensor> Make(Mark mark) const;

  std::shared_ptr<const FieldLayout> layout;
  int64_t rows = 0;
  std::vector<int64_t> extents;
  Cuts cuts;
  Tensor values;
  std::shared_ptr<GpuMarks> gpu_marks;
};

// A batch belongs to its holder: its tensors are writable, 64-byte aligned, and
// valid for as long as any copy of them is.
struct Batch {
  // NOT_FOUND if there is no such field. The batch owns the result.
  absl::StatusOr<const BatchField*> Find(absl::string_view name) const;

  std::vector<BatchField> fields;  // In the schema's order.
  std::vector<int64_t> row_ids;
  // Totals over all ranks, to weight the loss.
  int64_t step_rows = 0;
  int64_t step_tokens = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_BATCH_H_
