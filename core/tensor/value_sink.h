#ifndef JAGFEED_CORE_TENSOR_VALUE_SINK_H_
#define JAGFEED_CORE_TENSOR_VALUE_SINK_H_

#include <algorithm>
#include <cstddef>

#include "jagfeed/core/base/bytes.h"

namespace jagfeed {

// Receives the values of a field: its rows end to end, each in row-major
// order. This joins every source of rows (a mapping, a stream) to every
// destination (a batch, a message). A run may hold several rows, or end inside
// a row or even an element.
class ValueSink {
 public:
  virtual ~ValueSink() = default;

  // `run` is valid only during the call.
  virtual void Write(Bytes run) = 0;

  // `run` lies in a snapshot, so a sink that keeps the snapshot alive may refer
  // to it instead of copying it.
  virtual void WriteStored(Bytes run) { Write(run); }
};

// Writes to memory that has room for all of it.
class CopyingSink final : public ValueSink {
 public:
  explicit CopyingSink(std::byte* out) : out_(out) {}

  void Write(Bytes run) override { out_ = std::ranges::copy(run, out_).out; }

 private:
  std::byte* out_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_VALUE_SINK_H_
