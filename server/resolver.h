#ifndef JAGFEED_SERVER_RESOLVER_H_
#define JAGFEED_SERVER_RESOLVER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/view/resolved_view.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/server/cache.h"
#include "jagfeed/server/catalog.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

struct Resolved {
  std::shared_ptr<const ResolvedView> view;
  DataId data;
  std::vector<std::string> instances;  // Of the datasets in `data`.
  // Whether every client that describes this view gets the same rows, whenever
  // it does so.
  bool agreed = false;
  // Names the result on this server.
  Digest key = {};
};

// Makes the view name the very snapshot that it was resolved to.
void Pin(const Resolved& resolved, v1::View& view);

// Turns views into rows. It caches each prefix of a view's operations, so a
// filter runs once for all the ranks and all the views that build on it.
// Thread-safe.
class Resolver {
 public:
  // The arguments must outlive this.
  Resolver(const Catalog& catalog, Cache& cache)
      : catalog_(catalog), cache_(cache) {}

  // `snapshot_rows`, if it has an entry for each of the view's datasets, takes
  // the place of the view's own.
  absl::StatusOr<Resolved> Resolve(
      const v1::View& view, int64_t epoch = 0,
      std::span<const int64_t> snapshot_rows = {}) const;

  // Of a view that Resolve gave.
  absl::StatusOr<v1::Outline> OutlineOf(const Resolved& resolved) const;
  // The view through which the request's rows are read, having checked them.
  absl::StatusOr<std::shared_ptr<const ResolvedView>> ResolveShard(
      const v1::ShardRequest& request) const;

  // Keeps a list of int64 for a while, and returns its digest. If that is
  // `expected`, only one caller at a time receives it, and none once it is
  // held.
  absl::StatusOr<std::string> PutPositions(
      const std::string& expected,
      absl::FunctionRef<absl::StatusOr<Buffer>()> receive) const;
  // ABORTED if it is not held.
  absl::StatusOr<Buffer> FindPositions(const std::string& digest) const;

 private:
  // These take what they use from the front of `snapshot_rows`.
  absl::StatusOr<Resolved> ResolvePart(
      const v1::View& view, int64_t epoch,
      std::span<const int64_t>& snapshot_rows) const;
  absl::StatusOr<Resolved> ResolveDataset(
      const v1::View& view, std::span<const int64_t>& snapshot_rows) const;
  absl::StatusOr<Resolved> Combine(
      const v1::View& view, int64_t epoch,
      std::span<const int64_t>& snapshot_rows) const;
  absl::StatusOr<Resolved> ResolveOutline(const v1::Outline& outline) const;
  absl::StatusOr<Resolved> ApplyAll(
      Resolved base, const wire::Repeated<v1::Operation>& operations,
      int64_t epoch) const;

  const Catalog& catalog_;
  Cache& cache_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_RESOLVER_H_
