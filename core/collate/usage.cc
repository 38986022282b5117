#include "jagfeed/core/collate/usage.h"

namespace jagfeed {

Usage Usage::Of(const Batch& batch) {
  for (const BatchField& field : batch.fields) {
    if (!field.layout->field.length_varies()) continue;
    const Shape& shape = field.values.shape;
    const size_t axes = field.layout->field.shape.varying_axes();
    int64_t real = 0;
    for (size_t at = 0; at < field.extents.size(); at += axes)
      real += field.extents[at];
    const bool padded = !field.layout->Is(Layout::kRagged);
    return {.batches = 1,
            .real_tokens = real,
            .padding_tokens = padded ? shape[0] * shape[1] - real : 0};
  }
  return {.batches = 1, .real_tokens = std::ssize(batch.row_ids)};
}

Usage& Usage::operator+=(const Usage& more) {
  batches += more.batches;
  real_tokens += more.real_tokens;
  padding_tokens += more.padding_tokens;
  wait_seconds += more.wait_seconds;
  return *this;
}

}  // namespace jagfeed
