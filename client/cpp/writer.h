#ifndef JAGFEED_CLIENT_WRITER_H_
#define JAGFEED_CLIENT_WRITER_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "jagfeed/client/dataset.h"

namespace jagfeed {

// Gathers single rows, and pushes them to a dataset in bulk. Call Flush last:
// rows that it still holds when it is destroyed are lost. Not thread-safe.
class Writer {
 public:
  explicit Writer(Dataset dataset);

  // Copies a row, having flushed first if it was full. After an error it has
  // all that it had before, but not this row.
  absl::Status Push(const Row& row);

  // The same without the flush, for a row in some other form: `add` is to add
  // one row to each field's builder.
  absl::Status Add(absl::FunctionRef<absl::Status(RaggedBuilder&)> add);
  bool full() const { return bytes_ >= kFullBytes || !unsent_.empty(); }

  // When this returns OK, every row so far is on disk. After an error it may be
  // called again, and adds no row twice.
  absl::Status Flush();

  const Dataset& dataset() const { return dataset_; }

 private:
  static constexpr int64_t kFullBytes = 4 << 20;

  Dataset dataset_;
  std::vector<RaggedBuilder> builders_;
  std::vector<RaggedBuilder::Size> sizes_;  // Of those, after the last row.
  int64_t bytes_ = 0;
  bool busy_ = false;

  // A push that has not been acknowledged.
  std::map<std::string, Ragged> unsent_;
  std::string push_id_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_WRITER_H_
