#include "jagfeed/core/collate/padding_sink.h"

#include <algorithm>
#include <cstring>

namespace jagfeed {

PaddingSink::PaddingSink(const FieldLayout& layout,
                         std::span<const int64_t> extents, const Tensor& output)
    : lines_(layout, extents, output.shape, SizeOf(output.dtype)),
      pad_(Load<uint64_t>(layout.pad.data())),
      output_(output.buffer.span()),
      out_(output_.data()) {}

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
  out_ = end;
}

void PaddingSink::Write(Bytes run) {
  while (!run.empty()) {
    if (room_ == 0) {
      const Lines::Line line = lines_.Next();
      PadUpTo(output_.data() + line.start);
      room_ = line.size;
    }
    const int64_t size = std::min(room_, std::ssize(run));
    std::memcpy(out_, run.data(), size);
    out_ += size;
    room_ -= size;
    run = run.subspan(size);
  }
}

void PaddingSink::Finish() { PadUpTo(output_.data() + output_.size()); }

}  // namespace jagfeed
