#include "jagfeed/server/resolver.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/combine.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::server {
namespace {

struct HeldPositions {
  std::vector<Buffer> memory() const { return {positions}; }
  Buffer positions;
};

// The same whether its positions are inline or uploaded. Cursors depend on it.
Digest DigestOfOperation(v1::Operation operation) {
  if (v1::Positions* list = wire::PositionsIn(operation)) {
    if (list->digest().empty()) {
      list->set_digest(wire::PositionsDigest(wire::AsSpan(list->values())));
    }
    list->clear_values();
  }
  return DigestOf(AsBytes(operation.SerializeAsString()));
}

bool DependsOnEpoch(const v1::Expression& expression) {
  return expression.has_random_crop() ||
         std::ranges::any_of(expression.operands(), DependsOnEpoch);
}

bool OperationDependsOnEpoch(const v1::Operation& operation) {
  return DependsOnEpoch(operation.filter()) ||
         std::ranges::any_of(operation.transform().fields(), DependsOnEpoch,
                             &v1::Transform::Assignment::value);
}

// If the view starts with [a:b], then b: it cannot see rows past that, so later
// pushes make no difference to it.
std::optional<int64_t> ExplicitEnd(const v1::View& view) {
  for (const v1::Operation& operation : view.operations()) {
    if (operation.has_fields() || operation.has_transform()) continue;
    const v1::Index& range = operation.range();
    if (range.kind() != v1::Index::KIND_UNSPECIFIED || !range.has_end() ||
        range.end() < 0 || range.begin() < 0 || range.step() < 0) {
      break;
    }
    return range.end();
  }
  return std::nullopt;
}

// Calls visit(part) for each part that is a dataset, in order.
void ForEachDataset(v1::View& view, absl::FunctionRef<void(v1::View&)> visit) {
  if (view.parts().empty()) visit(view);
  for (v1::View& part : *view.mutable_parts()) ForEachDataset(part, visit);
}

// The operations on the longest path from the view to a dataset.
int Depth(const v1::View& view) {
  int deepest = 0;
  for (const v1::View& part : view.parts())
    deepest = std::max(deepest, 1 + Depth(part));
  return view.operations_size() + deepest;
}

}  // namespace

void Pin(const Resolved& resolved, v1::View& view) {
  size_t index = 0;
  ForEachDataset(view, [&](v1::View& dataset) {
    dataset.set_instance(resolved.instances[index]);
    dataset.set_snapshot_rows(resolved.data.snapshot_rows[index++]);
  });
}

absl::StatusOr<Resolved> Resolver::Resolve(
    const v1::View& view, int64_t epoch,
    std::span<const int64_t> snapshot_rows) const {
  if (Depth(view) > kMaxOperations) {
    return InvalidArgument("a view may have ", kMaxOperations, " operations");
  }
  return ResolvePart(view, epoch, snapshot_rows);
}

absl::StatusOr<Resolved> Resolver::ResolvePart(
    const v1::View& view, int64_t epoch,
    std::span<const int64_t>& snapshot_rows) const {
  JAGFEED_ASSIGN_OR_RETURN(Resolved base,
                           view.parts().empty() && !view.has_mix()
                               ? ResolveDataset(view, snapshot_rows)
                               : Combine(view, epoch, snapshot_rows));
  return ApplyAll(std::move(base), view, epoch);
}

absl::StatusOr<Resolved> Resolver::Combine(
    const v1::View& view, int64_t epoch,
    std::span<const int64_t>& snapshot_rows) const {
  Resolved whole = {.view = {}, .data = {}, .instances = {}, .agreed = true};
  ViewParts parts;
  for (const v1::View& spec : view.parts()) {
    const absl::StatusOr<Resolved> part =
        ResolvePart(spec, epoch, snapshot_rows);
    JAGFEED_RETURN_IF_ERROR(
        Within(part.status(), "part ", Quoted(spec.dataset())));
    parts.push_back(part->view);
    std::ranges::copy(part->data.snapshot_rows,
                      std::back_inserter(whole.data.snapshot_rows));
    std::ranges::copy(part->instances, std::back_inserter(whole.instances));
    if (whole.instances.size() > kMaxDatasets) {
      return InvalidArgument("a view may join ", kMaxDatasets, " datasets");
    }
    whole.data.fingerprint = JoinFingerprints(
        whole.data.fingerprint, part->data.fingerprint, part->view->rows());
    whole.agreed &= part->agreed;
    whole.key = Chain(whole.key, part->key);
  }
  if (view.has_mix()) {
    const Digest digest = DigestOf(AsBytes(view.mix().SerializeAsString()));
    whole.data.fingerprint = Mix(whole.data.fingerprint, digest.low);
    whole.key = Chain(Chain(whole.key, digest), epoch);
  }
  JAGFEED_ASSIGN_OR_RETURN(
      whole.view,
      cache_.GetOrMake<ResolvedView>(whole.key, whole.instances, [&] {
        return view.has_mix()
                   ? MixParts(parts, wire::FromProto(view.mix()), epoch)
                   : Concatenate(parts);
      }));
  return whole;
}

absl::StatusOr<Resolved> Resolver::ResolveDataset(
    const v1::View& view, std::span<const int64_t>& snapshot_rows) const {
  JAGFEED_ASSIGN_OR_RETURN(const auto store,
                           catalog_.Find(view.dataset(), view.instance()));
  JAGFEED_RETURN_IF_ERROR(store->CheckIndex());
  Snapshot snapshot = *store->snapshot();
  if (!snapshot.AwaitsRoom()) JAGFEED_RETURN_IF_ERROR(snapshot.mirror.status());
  int64_t rows =
      view.has_snapshot_rows() ? view.snapshot_rows() : snapshot.rows;
  int64_t most = snapshot.rows;
  if (!snapshot_rows.empty()) {
    most = std::min(most, rows);
    rows = snapshot_rows.front();
    snapshot_rows = snapshot_rows.subspan(1);
  }
  if (rows < 0 || rows > most) {
    return FailedPrecondition("a snapshot of ", rows,
                              " rows is needed, and there are ", most);
  }
  bool agreed = snapshot.sealed && rows == snapshot.rows;
  if (const auto end = ExplicitEnd(view); end && *end <= rows) {
    rows = *end;
    agreed = true;
  }
  snapshot.rows = rows;
  const std::string& instance = snapshot.manifest->instance;
  return Resolved{std::make_shared<ResolvedView>(snapshot),
                  {{rows}, snapshot.Fingerprint()},
                  {instance},
                  agreed,
                  DigestOf(AsBytes(absl::StrCat(instance, " ", rows)))};
}

absl::StatusOr<Resolved> Resolver::ApplyAll(Resolved base, const v1::View& view,
                                            int64_t epoch) const {
  std::vector<Digest> keys;
  for (const v1::Operation& operation : view.operations()) {
    const Digest digest = DigestOfOperation(operation);
    base.data.fingerprint = Mix(base.data.fingerprint, digest.low);
    base.key = Chain(base.key, digest);
    if (OperationDependsOnEpoch(operation)) base.key = Chain(base.key, epoch);
    keys.push_back(base.key);
  }

  // From the whole view backwards, to stop at the longest prefix that is
  // cached.
  using Result = absl::StatusOr<std::shared_ptr<const ResolvedView>>;
  const std::function<Result(int)> after = [&](int count) -> Result {
    if (count == 0) return base.view;
    return cache_.GetOrMake<ResolvedView>(
        keys[count - 1], base.instances, [&]() -> absl::StatusOr<ResolvedView> {
          JAGFEED_ASSIGN_OR_RETURN(const auto before, after(count - 1));
          JAGFEED_ASSIGN_OR_RETURN(
              const Operation operation,
              wire::FromProto(view.operations(count - 1),
                              [this](const std::string& digest) {
                                return FindPositions(digest);
                              }));
          return before->Apply(operation, epoch);
        });
  };
  JAGFEED_ASSIGN_OR_RETURN(base.view, after(view.operations_size()));
  return base;
}

std::string Resolver::PutPositions(const Buffer& positions) const {
  std::string digest = wire::PositionsDigest(positions.span<const int64_t>());
  cache_
      .GetOrMake<HeldPositions>(DigestOf(AsBytes(digest)), {},
                                [&] { return HeldPositions{positions}; })
      .IgnoreError();
  return digest;
}

absl::StatusOr<Buffer> Resolver::FindPositions(
    const std::string& digest) const {
  JAGFEED_ASSIGN_OR_RETURN(
      const auto held,
      cache_.GetOrMake<HeldPositions>(DigestOf(AsBytes(digest)), {}, [] {
        return absl::AbortedError(
            "the view's list of positions is not on the server; send it "
            "with PutPositions, and try again");
      }));
  return held->positions;
}

}  // namespace jagfeed::server
