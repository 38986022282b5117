#ifndef JAGFEED_CORE_BASE_PARALLEL_H_
#define JAGFEED_CORE_BASE_PARALLEL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace jagfeed {

// Calls work(0) to work(count - 1) on a few threads, this one included, and
// returns the error of the first that fails. Each should take longer than
// waking a thread does. All of them have this thread's Caller.
absl::Status ParallelFor(int64_t count,
                         absl::FunctionRef<absl::Status(int64_t)> work);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_PARALLEL_H_
