#include "jagfeed/core/plan/order_options.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace jagfeed {

std::string OrderOptions::Encode() const {
  if (method == Method::kNone) return "";
  std::vector<std::string> entries = {method == Method::kBucket ? "bucket"
                                                                : "best fit"};
  const auto add = [&entries](const char* key, int64_t size) {
    if (size > 0) entries.push_back(absl::StrCat(key, "=", size));
  };
  add("batch_size", batch_size);
  add("max_tokens", max_tokens);
  add("pack_length", pack_length);
  for (const auto& [pad_to, multiple] : paddings) {
    add("pad_to", pad_to);
    add("pad_to_multiple_of", multiple);
  }
  if (!length_fields.empty())
    entries.push_back("length_field=" + absl::StrJoin(length_fields, "+"));
  return absl::StrJoin(entries, ", ");
}

}  // namespace jagfeed
