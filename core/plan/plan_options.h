#ifndef JAGFEED_CORE_PLAN_PLAN_OPTIONS_H_
#define JAGFEED_CORE_PLAN_PLAN_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

namespace jagfeed {

// Which rows go into which batch.
struct PlanOptions {
  // For each rank. Set either or both; 0 is no bound. In the packed layout,
  // `batch_size` counts packs, and `max_tokens` is not used.
  int64_t batch_size = 0;
  int64_t max_tokens = 0;  // With padding.

  bool shuffle = false;  // A new order each epoch, fixed by the seed.
  uint64_t seed = 0;
  bool bucket = false;     // Batch rows of similar length together.
  bool drop_last = false;  // Leave out a last step that is not full.
  // A row has as many tokens as the longest of these. Default: the fields whose
  // length varies, which under a token budget must agree.
  std::vector<std::string> length_fields = {};

  int64_t rank = 0;
  int64_t world_size = 1;
  // Several ranks need rows that cannot differ among them, unless the caller
  // says here that it compares their cursors itself.
  bool ranks_compared = false;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_PLAN_OPTIONS_H_
