#ifndef JAGFEED_CORE_VIEW_IDENTITY_H_
#define JAGFEED_CORE_VIEW_IDENTITY_H_

#include <cstdint>
#include <optional>
#include <span>

#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/view/view_spec.h"

namespace jagfeed {

// Names the rows of a view by their contents, and by the operations on them.
// Names and instances play no part, so a copied or restored dataset has the
// identity of whichever rows it holds. Cursors, cache keys and the checks on
// replicas all derive from this.
//
// An identity is built up as its ViewSpec is resolved: that of the source, and
// then After for each operation.
struct Identity {
  struct Part;

  static Identity Of(const TableVersion& table);
  static Identity Of(const OutlineSpec& outline);
  static Identity Of(std::span<const Part> parts,
                     const std::optional<MixOptions>& mix, int64_t epoch);
  // `spelling` is the operation's entry in ViewSpec::spellings, if there are
  // any.
  Identity After(const Operation& operation, int64_t epoch,
                 std::optional<uint64_t> spelling = {}) const;

  // Saved cursors hold this, so it must never change: see docs/format.md. It is
  // the same in every epoch, and however a table's rows are divided among
  // shards.
  uint64_t fingerprint = 0;
  // What version 0.1.0 put in cursors. It hashed each operation as the client
  // had spelled it, which differs from the encoding here for some stock
  // clients.
  uint64_t released_fingerprint = 0;
  // For caches, and never saved. Unlike the fingerprint, it tells apart all
  // that gives different batches, such as the order of fields and a random
  // crop's epoch.
  Digest digest = {};
};

struct Identity::Part {
  Identity identity;
  int64_t rows;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_VIEW_IDENTITY_H_
