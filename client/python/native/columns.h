#ifndef JAGFEED_CLIENT_PYTHON_NATIVE_COLUMNS_H_
#define JAGFEED_CLIENT_PYTHON_NATIVE_COLUMNS_H_

#include "absl/status/statusor.h"
#include "jagfeed/core/tensor/ragged.h"
#include "status.h"

namespace jagfeed::python {

// Reads a list of rows, each a number, an array, or nested lists of those.
// Every number goes straight to the field's dtype: by way of NumPy, one float
// or empty row among integers would round them all to float64.
absl::StatusOr<Ragged> RaggedFromRows(const Field& field, const nb::list& rows);

// The same for one row.
absl::Status AddRow(nb::handle row, RaggedBuilder& builder);

}  // namespace jagfeed::python

#endif  // JAGFEED_CLIENT_PYTHON_NATIVE_COLUMNS_H_
