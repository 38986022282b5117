#ifndef JAGFEED_CORE_VIEW_FIELD_SOURCE_H_
#define JAGFEED_CORE_VIEW_FIELD_SOURCE_H_

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "jagfeed/core/store/stored_field.h"
#include "jagfeed/core/tensor/value_sink.h"

namespace jagfeed {

// Produces the rows of one of a view's fields. Calls take many rows, so that an
// implementation can prefetch and merge. Row ids must be in range. Immutable.
class FieldSource {
 public:
  virtual ~FieldSource() = default;

  // Writes the rows' extents, and reads no values.
  virtual void Measure(std::span<const int64_t> row_ids,
                       std::span<int64_t> extents) const = 0;

  virtual absl::Status Read(std::span<const int64_t> row_ids,
                            ValueSink& sink) const = 0;
};

// The rows as they are stored.
std::shared_ptr<const FieldSource> NewStoredSource(StoredField field);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_FIELD_SOURCE_H_
