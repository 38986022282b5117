#ifndef JAGFEED_CORE_VIEW_COMPILE_H_
#define JAGFEED_CORE_VIEW_COMPILE_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/core/view/expression.h"
#include "jagfeed/core/view/field_source.h"

namespace jagfeed {

// A field of a view. Its last conversion is kept apart, as late in the chain as
// it can go, so that it runs on as few values as possible, and so that a client
// can run it: then values cross the wire before they are widened.
class Pipeline {
 public:
  explicit Pipeline(const SourcePtr& source)
      : Pipeline(source, Conversion(source->dtype())) {}
  Pipeline(SourcePtr unconverted, Conversion conversion);

  const SourcePtr& unconverted() const { return unconverted_; }
  const Conversion& conversion() const { return conversion_; }
  // The two together.
  const SourcePtr& source() const { return source_; }

 private:
  SourcePtr unconverted_;
  Conversion conversion_;
  SourcePtr source_;
};

// Checks an expression against a view's fields, and builds its sources.
absl::StatusOr<Pipeline> Compile(const Expression& expression,
                                 const Schema& schema,
                                 std::span<const Pipeline> fields,
                                 int64_t epoch);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_COMPILE_H_
