// Stores with one field, "x", of one-dimensional int32 rows.

#ifndef JAGFEED_TESTS_CORE_STORES_H_
#define JAGFEED_TESTS_CORE_STORES_H_

#include <memory>
#include <string>

#include "jagfeed/core/store/store.h"
#include "jagfeed/core/view/resolved_view.h"
#include "testing.h"

namespace jagfeed {

inline std::shared_ptr<Store> NewStore(Volume& volume,
                                       const Field& field = {
                                           "x", DType::kInt32, {kVaries}}) {
  return Must(Store::Create(volume, "test", {RandomId(), {field}}, {}));
}

inline absl::StatusOr<Commit> Push(Store& store, const Ragged& column,
                                   const std::string& id = "") {
  return store.Push(id, [&](Appender& appender) {
    return appender.Add({"x", column.dtype, column.shape, column.extents,
                         column.values.span()});
  });
}

inline Lists ReadAll(const Snapshot& snapshot) {
  Lists rows;
  for (int64_t row = 0; row < snapshot.rows; ++row) {
    rows.push_back(
        Flat(DType::kInt32, snapshot.fields[0].Values(row, row + 1)));
  }
  return rows;
}

inline std::shared_ptr<const ResolvedView> ViewOf(const Ragged& column) {
  const auto store =
      NewStore(*NewMemoryVolume(1 << 30),
               {"x", column.dtype, column.shape.WithoutFirstAxis()});
  Must(Push(*store, column));
  return std::make_shared<ResolvedView>(*store->snapshot());
}

}  // namespace jagfeed

#endif  // JAGFEED_TESTS_CORE_STORES_H_
