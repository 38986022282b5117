#include "jagfeed/core/collate/padding_sink.h"

#include <algorithm>
#include <cstring>

namespace jagfeed {

PaddingSink::PaddingSink(const FieldLayout& layout,
                         std::span<const int64_t> extents, const Tensor& output)
    : lines_(layout, extents, output.shape, SizeOf(output.dtype)),
      pad_(Load<uint64_t>(layout.pad.data())),
      output_(output.buffer.span()),
      out_(output_.data()) {
  // Short gaps are quicker to fill all at once, while the batch is in cache.
  constexpr size_t kShortSlot = 512;
  constexpr size_t kInCache = 1 << 20;
  if (layout.Is(Layout::kPadded) &&
      output_.size() <= std::min(kInCache, output.shape[0] * kShortSlot)) {
    Finish();
    padded_ = true;
  }
}

inline void PaddingSink::PadUpTo(std::byte* end) {
  const uint64_t pattern = pad_;
  if (pattern == 0) {
    std::memset(out_, 0, end - out_);
  } else {
    // Gaps start on an element, and a word holds whole elements.
    std::byte* at = out_;
    for (; end - at >= int64_t{sizeof pattern}; at += sizeof pattern) {
      std::memcpy(at, &pattern, sizeof pattern);
    }
    std::memcpy(at, &pattern, end - at);
  }
}

void PaddingSink::Write(Bytes run) {
  while (!run.empty()) {
    if (room_ == 0) {
      const Lines::Line line = lines_.Next();
      std::byte* const start = output_.data() + line.start;
      if (!padded_) PadUpTo(start);
      out_ = start;
      room_ = line.size;
    }
    const int64_t size = std::min(room_, std::ssize(run));
    std::memcpy(out_, run.data(), size);
    out_ += size;
    room_ -= size;
    run = run.subspan(size);
  }
}

void PaddingSink::Finish() {
  if (!padded_) PadUpTo(output_.data() + output_.size());
}

}  // namespace jagfeed
