#ifndef JAGFEED_CORE_COLLATE_USAGE_H_
#define JAGFEED_CORE_COLLATE_USAGE_H_

#include <cstdint>

#include "jagfeed/core/collate/batch.h"

namespace jagfeed {

// What trainers have taken.
struct Usage {
  // That of one batch. Its tokens are those of the first field whose length
  // varies or, if none does, its rows.
  static Usage Of(const Batch& batch);

  Usage& operator+=(const Usage& more);

  int64_t batches = 0;
  int64_t real_tokens = 0;
  int64_t padding_tokens = 0;
  double wait_seconds = 0;  // For a batch that was not ready.
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_COLLATE_USAGE_H_
