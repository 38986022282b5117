#ifndef JAGFEED_CORE_TENSOR_VALUE_SINK_H_
#define JAGFEED_CORE_TENSOR_VALUE_SINK_H_

#include <cstddef>
#include <cstring>
#include <span>

#include "jagfeed/core/base/bytes.h"
#include "jagfeed/core/tensor/walk.h"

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

  // Some sinks only note where values lie, for another process or a kernel to
  // read. Sources give them stored values through Refer, and touch none.
  virtual bool RefersTo(Memory /*memory*/) const { return false; }
  virtual void Refer(const Walk& /*walk*/) {}
};

// Writes to a span of memory, and drops what does not fit.
class CopyingSink final : public ValueSink {
 public:
  explicit CopyingSink(std::span<std::byte> out) : out_(out) {}

  void Write(Bytes run) override {
    if (!run.empty() && written_ + run.size() <= out_.size()) {
      std::memcpy(out_.data() + written_, run.data(), run.size());
    }
    written_ += run.size();
  }

  // Whether just as much came as there is room for.
  bool filled() const { return written_ == out_.size(); }

 private:
  std::span<std::byte> out_;
  size_t written_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_VALUE_SINK_H_
