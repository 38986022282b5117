#ifndef JAGFEED_CLIENT_ROWS_H_
#define JAGFEED_CLIENT_ROWS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/tensor/tensor.h"

namespace jagfeed {

// A tensor for each field.
using Row = std::map<std::string, Tensor>;

// Precondition: the batch is padded, and has one row.
Row OnlyRowOf(Batch batch);

// A view's rows one at a time, fetched in bulk, through any closures. A value:
// it can be chained, and iterated again.
class Rows {
 public:
  // Gives the next row, or nothing at the end.
  using Iterator = std::function<absl::StatusOr<std::optional<Row>>()>;

  // Users call View::ByRow.
  explicit Rows(std::function<absl::StatusOr<Iterator>()> begin)
      : begin_(std::move(begin)) {}

  absl::StatusOr<Iterator> Begin() const { return begin_(); }

  // The closures run on the thread that iterates.
  Rows Transform(std::function<Row(Row)> transform) const;
  Rows Filter(std::function<bool(const Row&)> keep) const;

 private:
  // A row for which `change` gives nothing is left out.
  Rows Then(std::function<std::optional<Row>(Row)> change) const;

  std::function<absl::StatusOr<Iterator>()> begin_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_ROWS_H_
