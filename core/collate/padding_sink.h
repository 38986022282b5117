#ifndef JAGFEED_CORE_COLLATE_PADDING_SINK_H_
#define JAGFEED_CORE_COLLATE_PADDING_SINK_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/collate/lines.h"
#include "jagfeed/core/tensor/tensor.h"
#include "jagfeed/core/tensor/value_sink.h"

namespace jagfeed {

// Places a field's values on a batch's lines, and pads the gaps between them.
class PaddingSink final : public ValueSink {
 public:
  // The arguments are as for Lines, and must outlive this.
  PaddingSink(const FieldLayout& layout, std::span<const int64_t> extents,
              const Tensor& output);

  // In all, no more may be written than `extents` describe.
  void Write(Bytes run) override;

  // Pads what is left after the last value.
  void Finish();

 private:
  void PadUpTo(std::byte* end);

  Lines lines_;
  const uint64_t pad_;
  const std::span<std::byte> output_;
  std::byte* out_;       // All before this is written.
  bool padded_ = false;  // All of it, at the start.
  int64_t room_ = 0;     // Left in the current line.
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_PADDING_SINK_H_
