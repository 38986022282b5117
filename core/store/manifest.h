#ifndef JAGFEED_CORE_STORE_MANIFEST_H_
#define JAGFEED_CORE_STORE_MANIFEST_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/store/shard_part.h"
#include "jagfeed/core/tensor/schema.h"

namespace jagfeed {

// The latest version of docs/format.md that this build reads. A dataset that
// uses nothing new is written as version 1, so that earlier servers can open
// it.
inline constexpr int kFormatVersion = 2;

// What never changes about a dataset.
struct Manifest {
  // DATA_LOSS if the text is damaged, and FAILED_PRECONDITION if it is of a
  // format version that this build does not know.
  static absl::StatusOr<Manifest> Parse(absl::string_view text);
  std::string ToString() const;

  // Random. Tells a dataset from an earlier one of the same name. It does not
  // name the rows, because a copy or a backup has it too.
  std::string instance;
  Schema schema;
  std::optional<ShardPart> part = {};
};

// A field's line in the manifest, which also keys its rows' checksums.
std::string ManifestLine(const Field& field);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_MANIFEST_H_
