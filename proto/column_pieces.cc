#include "jagfeed/proto/column_pieces.h"

#include <algorithm>
#include <cstddef>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

// Removes and returns about `most` items, in whole units.
template <typename T>
std::span<T> TakeFront(std::span<T>& items, int64_t most, int64_t unit) {
  const std::span<T> front =
      items.first(std::min(std::ssize(items), RoundUp(most, unit)));
  items = items.subspan(front.size());
  return front;
}

}  // namespace

void ColumnSplitter::Fill(int64_t budget, Repeated<v1::Column>& pieces) {
  while (budget > 0 && !done()) {
    ColumnPiece& column = columns_.front();
    v1::Column& piece = *pieces.Add();
    piece.set_name(column.field.data(), column.field.size());
    if (!std::exchange(started_, true)) {
      if (column.dtype) piece.set_dtype(ToProto(*column.dtype));
      Append(column.shape, *piece.mutable_shape());
    }

    Append(TakeFront(column.extents, CeilDivide(budget, kMaxVarintBytes),
                     std::max(1, column.shape.varying_axes())),
           *piece.mutable_extents());
    budget -= piece.extents_size() * kMaxVarintBytes;
    if (budget <= 0) return;

    const Bytes values = TakeFront(column.values, budget, sizeof(uint64_t));
    piece.mutable_data()->assign(reinterpret_cast<const char*>(values.data()),
                                 values.size());
    budget -= std::ssize(values);
    if (column.values.empty()) {
      columns_.pop_front();
      started_ = false;
    }
  }
}

absl::StatusOr<ColumnPiece> FromProto(const v1::Column& piece) {
  ColumnPiece out = {.field = piece.name(),
                     .dtype = {},
                     .shape = Shape(AsSpan(piece.shape())),
                     .extents = AsSpan(piece.extents()),
                     .values = AsBytes(piece.data())};
  if (piece.dtype() != v1::D_TYPE_UNSPECIFIED) {
    const absl::StatusOr<DType> dtype = FromProto(piece.dtype());
    JAGFEED_RETURN_IF_ERROR(InField(dtype.status(), piece.name()));
    out.dtype = *dtype;
  }
  return out;
}

}  // namespace jagfeed::wire
