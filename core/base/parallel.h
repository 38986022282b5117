#ifndef JAGFEED_CORE_BASE_PARALLEL_H_
#define JAGFEED_CORE_BASE_PARALLEL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace jagfeed {

// Splits a pass over many rows among threads, if they are worth starting.
class Parts {
 public:
  explicit Parts(int64_t rows);

  int count() const { return count_; }

  // Calls work(part, first row, end row) for each part at once, and returns the
  // error of the earliest that fails.
  absl::Status Run(
      absl::FunctionRef<absl::Status(int, int64_t, int64_t)> work) const;

 private:
  int64_t rows_;
  int count_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_PARALLEL_H_
