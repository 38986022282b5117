#ifndef JAGFEED_CORE_VIEW_LENGTHS_H_
#define JAGFEED_CORE_VIEW_LENGTHS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/view/resolved_view.h"

namespace jagfeed {

// Counts tokens: a row has as many as the longest of some fields. Immutable.
class Lengths {
 public:
  // With no names, those are the fields whose length varies or, if none does,
  // all of them.
  static absl::StatusOr<Lengths> Create(
      const ResolvedView& view, std::span<const std::string> names = {});

  // Indices in the view's schema.
  const std::vector<int>& fields() const { return fields_; }

  std::vector<int64_t> Of(RowIds rows) const;
  int64_t Sum(RowIds rows) const;

  // An error, which ends with `advice`, if the fields differ in length on a
  // row.
  absl::Status CheckEqual(RowIds rows, absl::string_view advice) const;

 private:
  std::vector<int> fields_;
  std::vector<std::string> names_;
  std::vector<SourcePtr> sources_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_LENGTHS_H_
