#ifndef JAGFEED_CORE_PLAN_ORDER_OPTIONS_H_
#define JAGFEED_CORE_PLAN_ORDER_OPTIONS_H_

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace jagfeed {

// The options that decide the order of a bucketed or best-fit epoch. A cursor
// in such an epoch resumes only under the same ones. A size of 0 is unset.
struct OrderOptions {
  enum class Method : uint8_t { kNone, kBucket, kBestFit };

  // The form in which cursors hold them, which docs/format.md defines. It is
  // empty for kNone. Saved cursors are compared with it, so it must never
  // change: a new option takes a new key, and is left out while it has its
  // default.
  std::string Encode() const;

  Method method = Method::kNone;
  int64_t batch_size = 0;
  int64_t max_tokens = 0;
  int64_t pack_length = 0;
  // {pad_to, pad_to_multiple_of} of each counted field that has either.
  std::vector<std::pair<int64_t, int64_t>> paddings = {};
  std::set<std::string> length_fields = {};
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_PLAN_ORDER_OPTIONS_H_
