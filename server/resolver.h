#ifndef JAGFEED_SERVER_RESOLVER_H_
#define JAGFEED_SERVER_RESOLVER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/view/identity.h"
#include "jagfeed/core/view/resolved_view.h"
#include "jagfeed/core/view/view_spec.h"
#include "jagfeed/server/cache.h"
#include "jagfeed/server/catalog.h"

namespace jagfeed::server {

struct Resolved {
  // What a cursor holds of it.
  DataId data() const;
  // The cache's key for something that is made from the view and `inputs`.
  Cache::Key KeyWith(Digest inputs = {}) const {
    return {Chain(identity.digest, inputs), stores};
  }

  std::shared_ptr<const ResolvedView> view;
  Identity identity;
  // For each dataset or outline that it reads, in order, with the rows and the
  // fingerprint set. With these in it, the view has the same rows for good.
  std::vector<DatasetSpec> tables;
  std::vector<std::string> stores = {};  // The ids of those that it reads.
  // Whether every client that describes this view gets the same rows, whenever
  // it does so.
  bool agreed = true;
  // By name, for those of its datasets that are parts of sets.
  std::map<std::string, ShardPart> parts = {};
};

// Turns ViewSpecs into rows. It caches each prefix of a view's operations, so a
// filter runs once for all the ranks and all the views that build on it. Any
// method may return a status that IsPending. Thread-safe.
class Resolver {
 public:
  // The arguments must outlive this.
  Resolver(const Catalog& catalog, Cache& cache)
      : catalog_(catalog), cache_(cache) {}

  // `snapshot_rows`, if it has an entry for each of the view's datasets, takes
  // the place of the view's own.
  absl::StatusOr<Resolved> Resolve(
      const ViewSpec& view, int64_t epoch = 0,
      std::span<const int64_t> snapshot_rows = {}) const;
  // Applies the view's operations to `base`, which takes the place of its
  // source.
  absl::StatusOr<Resolved> Apply(Resolved base, const ViewSpec& view,
                                 int64_t epoch) const;

  // What another server needs to plan with these rows.
  absl::StatusOr<OutlineSpec> OutlineOf(const Resolved& resolved) const;

  // Keeps a list of int64 for a while, and returns its digest. If that is
  // `expected`, only one caller at a time receives it, and none once it is
  // held.
  absl::StatusOr<std::string> PutPositions(
      const std::string& expected,
      absl::FunctionRef<absl::StatusOr<Buffer>()> receive) const;

 private:
  // These take what they use from the front of `snapshot_rows`.
  absl::StatusOr<Resolved> ResolvePart(
      const ViewSpec& view, int64_t epoch,
      std::span<const int64_t>& snapshot_rows) const;
  absl::StatusOr<Resolved> ResolveJoin(
      const JoinSpec& join, int64_t epoch,
      std::span<const int64_t>& snapshot_rows) const;

  absl::StatusOr<Resolved> ResolveDataset(
      const ViewSpec& view, std::optional<int64_t> snapshot_rows) const;
  absl::StatusOr<Resolved> ResolveOutline(const OutlineSpec& outline) const;
  // Returns ABORTED if the list is not held.
  absl::StatusOr<Buffer> FindPositions(const std::string& digest) const;

  const Catalog& catalog_;
  Cache& cache_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_RESOLVER_H_
