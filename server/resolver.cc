#include "jagfeed/server/resolver.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/combine.h"
#include "jagfeed/core/view/outline.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::server {
namespace {

struct HeldPositions {
  std::vector<Buffer> memory() const { return {positions}; }
  Buffer positions;
};

struct HeldOutline {
  static std::vector<Buffer> memory() { return {}; }
  v1::Outline outline;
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

size_t CountDatasets(const v1::View& view) {
  size_t count = view.parts().empty() ? 1 : 0;
  for (const v1::View& part : view.parts()) count += CountDatasets(part);
  return count;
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
  if (snapshot_rows.size() != CountDatasets(view)) snapshot_rows = {};
  return ResolvePart(view, epoch, snapshot_rows);
}

absl::StatusOr<Resolved> Resolver::ResolvePart(
    const v1::View& view, int64_t epoch,
    std::span<const int64_t>& snapshot_rows) const {
  JAGFEED_ASSIGN_OR_RETURN(Resolved base,
                           view.parts().empty() && !view.has_mix()
                               ? ResolveDataset(view, snapshot_rows)
                               : Combine(view, epoch, snapshot_rows));
  return ApplyAll(std::move(base), view.operations(), epoch);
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
  if (view.has_outline()) {
    if (!snapshot_rows.empty()) snapshot_rows = snapshot_rows.subspan(1);
    return ResolveOutline(view.outline());
  }
  JAGFEED_ASSIGN_OR_RETURN(const auto store,
                           catalog_.Find(view.dataset(), view.instance()));
  JAGFEED_RETURN_IF_ERROR(store->CheckIndex());
  Snapshot snapshot = *store->snapshot();
  if (view.has_fingerprint() && view.fingerprint() != snapshot.Fingerprint())
    return wire::OtherRows();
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

absl::StatusOr<Resolved> Resolver::ResolveOutline(
    const v1::Outline& outline) const {
  const Digest key = DigestOf(AsBytes(outline.SerializeAsString()));
  const auto make = [&]() -> absl::StatusOr<ResolvedView> {
    JAGFEED_ASSIGN_OR_RETURN(const Schema schema,
                             wire::FromProto(outline.fields()));
    std::vector<Buffer> extents;
    for (const std::string& digest : outline.extents()) {
      JAGFEED_ASSIGN_OR_RETURN(
          extents.emplace_back(),
          digest.empty() ? Buffer() : FindPositions(digest));
    }
    return Outline(outline.rows(), schema, extents);
  };
  JAGFEED_ASSIGN_OR_RETURN(auto view,
                           cache_.GetOrMake<ResolvedView>(key, {}, make));
  return Resolved{std::move(view),
                  {{outline.snapshot_rows()}, outline.fingerprint()},
                  /*instances=*/{"outline"},
                  /*agreed=*/true,
                  key};
}

absl::StatusOr<v1::Outline> Resolver::OutlineOf(
    const Resolved& resolved) const {
  if (!resolved.agreed)
    return FailedPrecondition("it must be sealed to be a shard");
  const ResolvedView& view = *resolved.view;
  const auto make = [&]() -> absl::StatusOr<HeldOutline> {
    v1::Outline outline;
    outline.set_rows(view.rows());
    *outline.mutable_fields() = wire::ToProto(view.schema());
    outline.set_fingerprint(resolved.data.fingerprint);
    outline.set_snapshot_rows(resolved.data.TotalRows());
    for (int field = 0; field < std::ssize(view.schema()); ++field) {
      std::string& digest = *outline.add_extents();
      if (view.schema()[field].shape.varying_axes() == 0 || view.rows() == 0)
        continue;
      JAGFEED_ASSIGN_OR_RETURN(const Buffer extents, AllExtents(view, field));
      digest = wire::PositionsDigest(extents.span<const int64_t>());
    }
    return HeldOutline{std::move(outline)};
  };
  JAGFEED_ASSIGN_OR_RETURN(
      const auto held, cache_.GetOrMake<HeldOutline>(resolved.key, {}, make));
  return held->outline;
}

absl::StatusOr<std::shared_ptr<const ResolvedView>> Resolver::ResolveShard(
    const v1::ShardRequest& request) const {
  const auto on_fields = [](const v1::Operation& by) {
    return by.has_fields() || by.has_transform();
  };
  if (request.operations_size() > kMaxOperations ||
      !std::ranges::all_of(request.operations(), on_fields)) {
    return InvalidArgument("a shard takes up to ", kMaxOperations,
                           " operations, on fields only");
  }
  JAGFEED_ASSIGN_OR_RETURN(Resolved part,
                           Resolve(request.part(), request.epoch()));
  const int64_t first = request.first_row_id();
  const int64_t rows = part.view->rows();
  JAGFEED_ASSIGN_OR_RETURN(ResolvedView renumbered,
                           Renumbered(part.view, first));
  part.view = std::make_shared<ResolvedView>(std::move(renumbered));
  part.key = Chain(part.key, DigestOf(AsBytes(absl::StrCat("from ", first))));
  JAGFEED_ASSIGN_OR_RETURN(
      part, ApplyAll(part, request.operations(), request.epoch()));

  for (const int64_t id : request.row_ids()) {
    if (id < first || id >= first + rows)
      return OutOfRange("row ", id, " is not in this shard");
  }
  for (int field = 0; field < std::ssize(part.view->schema()); ++field) {
    if (const FieldSource& source = part.view->source(field);
        source.needs_check())
      JAGFEED_RETURN_IF_ERROR(source.Check(wire::AsSpan(request.row_ids())));
  }
  return part.view;
}

absl::StatusOr<Resolved> Resolver::ApplyAll(
    Resolved base, const wire::Repeated<v1::Operation>& operations,
    int64_t epoch) const {
  std::vector<Digest> keys;
  for (const v1::Operation& operation : operations) {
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
              wire::FromProto(operations[count - 1],
                              [this](const std::string& digest) {
                                return FindPositions(digest);
                              }));
          return before->Apply(operation, epoch);
        });
  };
  JAGFEED_ASSIGN_OR_RETURN(base.view, after(operations.size()));
  return base;
}

absl::StatusOr<std::string> Resolver::PutPositions(
    const std::string& expected,
    absl::FunctionRef<absl::StatusOr<Buffer>()> receive) const {
  std::string digest = expected;
  std::optional<Buffer> positions;
  const auto make = [&]() -> absl::StatusOr<HeldPositions> {
    if (positions) return HeldPositions{*positions};
    JAGFEED_ASSIGN_OR_RETURN(positions, receive());
    digest = wire::PositionsDigest(positions->span<const int64_t>());
    if (expected.empty() || digest == expected)
      return HeldPositions{*positions};
    return InvalidArgument(
        "the positions do not have the digest that was given");
  };
  if (expected.empty()) JAGFEED_RETURN_IF_ERROR(make().status());
  JAGFEED_RETURN_IF_ERROR(
      cache_.GetOrMake<HeldPositions>(DigestOf(AsBytes(digest)), {}, make)
          .status());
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
