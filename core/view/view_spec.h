#ifndef JAGFEED_CORE_VIEW_VIEW_SPEC_H_
#define JAGFEED_CORE_VIEW_VIEW_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/core/view/operation.h"

namespace jagfeed {

// The rows of a dataset at some moment, in terms that hold on any server.
struct TableVersion {
  Schema schema;
  int64_t rows = 0;
  uint64_t fingerprint = 0;
};

// Which dataset a view reads. A member that is not set matches any.
struct DatasetSpec {
  std::string instance = {};
  // The dataset is read as it was when it had this many rows.
  std::optional<int64_t> rows = {};
  // That of those rows, or of all that the dataset has.
  std::optional<uint64_t> fingerprint = {};
};

// The error for a dataset that does not have the fingerprint of a DatasetSpec.
inline absl::Status OtherRows() {
  return absl::NotFoundError("the server has other rows under that name");
}

// A view on another server, of which this one knows only the rows' shapes.
struct OutlineSpec {
  TableVersion table;
  // For each field, the PositionsDigest of its rows' extents. It is empty if
  // the field has none.
  std::vector<std::string> extents;
  int64_t snapshot_rows = 0;  // Of the datasets that the view reads there.
};

struct ViewSpec;

// Several views, one after another or, with `mix`, drawn from.
struct JoinSpec {
  std::vector<ViewSpec> parts;
  std::optional<MixOptions> mix;
};

// What a call reads: a source of rows, and operations on them. It is a plain
// value that holds no rows. identity.h names its result, and a ResolvedView
// reads it.
struct ViewSpec {
  // Whether the view or any of its parts is a mix.
  bool HasMix() const;
  // The datasets and outlines that it reads, counting repeats.
  size_t CountTables() const;
  // The operations and joins on the longest path to one of those.
  int Depth() const;
  // If the first operation that affects rows is [a:b], returns b. The view
  // cannot see rows past that, so later pushes make no difference to it.
  std::optional<int64_t> ExplicitEnd() const;
  // A view that has every row which any epoch of this one may have. It differs
  // from this one only if there is a mix.
  ViewSpec WithAllDraws() const;

  std::string
      name;  // The dataset's. For other sources it serves only in messages.
  std::variant<DatasetSpec, OutlineSpec, JoinSpec> source;
  std::vector<Operation> operations =
      {};  // Each applies to the result of the last.
  // Empty, or a hash of each operation's message as the client spelled it. See
  // Identity::released_fingerprint.
  std::vector<uint64_t> spellings = {};
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_VIEW_SPEC_H_
