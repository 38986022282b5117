#include "jagfeed/client/rows.h"

#include "jagfeed/core/base/status.h"

namespace jagfeed {

Row OnlyRowOf(Batch batch) {
  Row row;
  for (BatchField& field : batch.fields) {
    field.values.shape = field.values.shape.WithoutFirstAxis();
    row.emplace(field.layout->field.name, std::move(field.values));
  }
  return row;
}

Rows Rows::Transform(std::function<Row(Row)> transform) const {
  return Then(std::move(transform));
}

Rows Rows::Filter(std::function<bool(const Row&)> keep) const {
  return Then([keep = std::move(keep)](Row row) {
    return keep(row) ? std::optional(std::move(row)) : std::nullopt;
  });
}

Rows Rows::Then(std::function<std::optional<Row>(Row)> change) const {
  return Rows([begin = begin_,
               change = std::move(change)]() -> absl::StatusOr<Iterator> {
    JAGFEED_ASSIGN_OR_RETURN(Iterator next, begin());
    return [next, change]() -> absl::StatusOr<std::optional<Row>> {
      while (true) {
        JAGFEED_ASSIGN_OR_RETURN(std::optional<Row> row, next());
        if (!row) return row;
        if (std::optional<Row> changed = change(*std::move(row)))
          return changed;
      }
    };
  });
}

}  // namespace jagfeed
