// A field's values as a list of where they lie in shared memory. That is all a
// server sends a client that maps the same files, whatever the view: the server
// runs the view's sources into a RunWriter, and the client plays a RunList into
// its batch. Only values that are in no file, such as an appended token, travel
// as *literals*. The format is in service.proto.

#ifndef JAGFEED_CORE_COLLATE_RUN_LIST_H_
#define JAGFEED_CORE_COLLATE_RUN_LIST_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/core/tensor/value_sink.h"

namespace jagfeed {

// A file of values, as one process has mapped it.
struct Region {
  Bytes bytes;
  Memory memory = Memory::kHost;
};

// Lists the runs of the values that it is given.
class RunWriter final : public ValueSink {
 public:
  // They are in address order, and hold all that will be referred to.
  explicit RunWriter(std::vector<Region> regions)
      : regions_(std::move(regions)) {}

  void Write(Bytes run) override;
  bool RefersTo(Memory memory) const override {
    return memory == Memory::kHost;
  }
  void Refer(const Walk& walk) override;

  // Writes the runs since the last call, if there are any, as one block.
  void Flush(ValueSink& out);

 private:
  std::vector<Region> regions_;
  std::vector<int64_t> words_;
  std::vector<std::byte> literals_;
  bool ends_with_literal_ = false;
};

// The values of one field of one step. Its const methods are thread-safe.
class RunList {
 public:
  // Starts again, on `bytes` of values. The regions must outlive their use.
  void Reset(std::span<const Region> regions, int64_t element_bytes,
             int64_t bytes);

  // The bytes that no block has covered yet.
  int64_t missing() const {
    return bytes_ - (runs_.empty() ? 0 : runs_.back().end);
  }

  // Adds a block. False if it is malformed, or leads outside the regions.
  bool Add(std::span<const int64_t> words, const Buffer& literals);

  // Writes bytes [first, end), which must begin and end between rows. The sink
  // must refer to GPU memory if any region is there.
  absl::Status Play(int64_t first, int64_t end, ValueSink& sink) const;

 private:
  struct Run {
    const std::byte* from;
    int64_t size;
    int64_t end;           // Among the field's values.
    int32_t strided = -1;  // Its index in strided_, if it has loops.
    Memory memory;
  };
  struct Strided {
    int64_t run;
    size_t first_loop;
    size_t loops;
  };

  std::span<const Region> regions_;
  int64_t element_bytes_ = 1;
  int64_t bytes_ = 0;
  std::vector<Run> runs_;
  std::vector<Strided> strided_;
  std::vector<Loop> loops_;
  std::vector<Buffer> literals_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_RUN_LIST_H_
