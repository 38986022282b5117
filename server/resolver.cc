#include "jagfeed/server/resolver.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/combine.h"
#include "jagfeed/core/view/outline.h"

namespace jagfeed::server {
namespace {

struct HeldPositions {
  std::vector<Buffer> memory() const { return {positions}; }
  Buffer positions;
};

struct HeldOutline {
  static std::vector<Buffer> memory() { return {}; }
  OutlineSpec outline;
};

Cache::Key KeyOfList(const std::string& digest) {
  return {.digest = DigestOf(AsBytes(digest)), .uploaded = true};
}

}  // namespace

DataId Resolved::data() const {
  DataId data = {{}, identity.fingerprint};
  for (const DatasetSpec& table : tables)
    data.snapshot_rows.push_back(table.rows.value_or(0));
  return data;
}

absl::StatusOr<Resolved> Resolver::Resolve(
    const ViewSpec& view, int64_t epoch,
    std::span<const int64_t> snapshot_rows) const {
  if (view.Depth() > kMaxOperations)
    return InvalidArgument("a view may have ", kMaxOperations, " operations");
  if (view.CountTables() > kMaxDatasets)
    return InvalidArgument("a view may join ", kMaxDatasets, " datasets");
  if (snapshot_rows.size() != view.CountTables()) snapshot_rows = {};
  return ResolvePart(view, epoch, snapshot_rows);
}

absl::StatusOr<Resolved> Resolver::ResolvePart(
    const ViewSpec& view, int64_t epoch,
    std::span<const int64_t>& snapshot_rows) const {
  absl::StatusOr<Resolved> base;
  if (const auto* join = std::get_if<JoinSpec>(&view.source)) {
    base = ResolveJoin(*join, epoch, snapshot_rows);
  } else {
    const auto rows = snapshot_rows.empty()
                          ? std::nullopt
                          : std::optional(snapshot_rows.front());
    if (rows) snapshot_rows = snapshot_rows.subspan(1);
    const auto* outline = std::get_if<OutlineSpec>(&view.source);
    base = outline != nullptr ? ResolveOutline(*outline)
                              : ResolveDataset(view, rows);
  }
  JAGFEED_RETURN_IF_ERROR(base.status());
  return Apply(*std::move(base), view, epoch);
}

absl::StatusOr<Resolved> Resolver::ResolveJoin(
    const JoinSpec& join, int64_t epoch,
    std::span<const int64_t>& snapshot_rows) const {
  Resolved whole;
  ViewParts views;
  std::vector<Identity::Part> identities;
  for (const ViewSpec& spec : join.parts) {
    absl::StatusOr<Resolved> part = ResolvePart(spec, epoch, snapshot_rows);
    if (!part.ok()) return Within(part.status(), "part ", Quoted(spec.name));
    views.push_back(part->view);
    identities.push_back({part->identity, part->view->rows()});
    std::ranges::move(part->tables, std::back_inserter(whole.tables));
    std::ranges::move(part->stores, std::back_inserter(whole.stores));
    whole.parts.merge(part->parts);
    whole.agreed &= part->agreed;
  }
  whole.identity = Identity::Of(identities, join.mix, epoch);
  JAGFEED_ASSIGN_OR_RETURN(whole.view,
                           cache_.GetOrMake<ResolvedView>(whole.KeyWith(), [&] {
                             return join.mix ? MixParts(views, *join.mix, epoch)
                                             : Concatenate(views);
                           }));
  return whole;
}

absl::StatusOr<Resolved> Resolver::ResolveDataset(
    const ViewSpec& view, std::optional<int64_t> snapshot_rows) const {
  const auto& wanted = std::get<DatasetSpec>(view.source);
  JAGFEED_ASSIGN_OR_RETURN(const auto store,
                           catalog_.FindRows(view.name, wanted));
  Snapshot snapshot = *store->snapshot();
  if (!snapshot.AwaitsRoom()) JAGFEED_RETURN_IF_ERROR(snapshot.mirror.status());

  const int64_t own_rows = wanted.rows.value_or(snapshot.rows);
  const int64_t most =
      snapshot_rows ? std::min(snapshot.rows, own_rows) : snapshot.rows;
  int64_t rows = snapshot_rows.value_or(own_rows);
  if (rows < 0 || rows > most)
    return FailedPrecondition("a snapshot of ", rows,
                              " rows is needed, and there are ", most);
  bool agreed = snapshot.sealed && rows == snapshot.rows;
  if (const auto end = view.ExplicitEnd(); end && *end <= rows) {
    rows = *end;
    agreed = true;
  }
  snapshot.rows = rows;
  const Manifest& manifest = *snapshot.manifest;
  Resolved resolved = {
      std::make_shared<ResolvedView>(snapshot),
      Identity::Of(TableVersion{manifest.schema, rows, snapshot.Fingerprint()}),
      {{manifest.instance, rows, snapshot.Fingerprint()}},
      {store->id()},
      agreed};
  if (manifest.part) resolved.parts[view.name] = *manifest.part;
  return resolved;
}

absl::StatusOr<Resolved> Resolver::ResolveOutline(
    const OutlineSpec& outline) const {
  Resolved resolved = {
      nullptr,
      Identity::Of(outline),
      {{"", outline.snapshot_rows, outline.table.fingerprint}}};
  const auto make = [&]() -> absl::StatusOr<ResolvedView> {
    std::vector<Buffer> extents;
    for (const std::string& digest : outline.extents) {
      JAGFEED_ASSIGN_OR_RETURN(
          extents.emplace_back(),
          digest.empty() ? Buffer() : FindPositions(digest));
    }
    return Outline(outline.table.rows, outline.table.schema, extents);
  };
  JAGFEED_ASSIGN_OR_RETURN(
      resolved.view, cache_.GetOrMake<ResolvedView>(resolved.KeyWith(), make));
  return resolved;
}

absl::StatusOr<OutlineSpec> Resolver::OutlineOf(
    const Resolved& resolved) const {
  if (!resolved.agreed)
    return FailedPrecondition("it must be sealed to be a shard");
  const ResolvedView& view = *resolved.view;
  const auto make = [&]() -> absl::StatusOr<HeldOutline> {
    OutlineSpec outline = {
        {view.schema(), view.rows(), resolved.identity.fingerprint},
        {},
        resolved.data().TotalRows()};
    for (int field = 0; field < std::ssize(view.schema()); ++field) {
      std::string& digest = outline.extents.emplace_back();
      if (view.schema()[field].shape.varying_axes() == 0 || view.rows() == 0)
        continue;
      JAGFEED_ASSIGN_OR_RETURN(const Buffer extents, AllExtents(view, field));
      digest = PositionsDigest(extents.span<const int64_t>());
    }
    return HeldOutline{std::move(outline)};
  };
  JAGFEED_ASSIGN_OR_RETURN(
      const auto held, cache_.GetOrMake<HeldOutline>(resolved.KeyWith(), make));
  return held->outline;
}

absl::StatusOr<Resolved> Resolver::Apply(Resolved base, const ViewSpec& view,
                                         int64_t epoch) const {
  std::vector<Identity> identities = {base.identity};  // Of each prefix.
  for (size_t i = 0; i < view.operations.size(); ++i) {
    const auto spelling = view.spellings.empty()
                              ? std::nullopt
                              : std::optional(view.spellings[i]);
    identities.push_back(
        identities.back().After(view.operations[i], epoch, spelling));
  }
  // This goes from the whole view backwards, to stop at the longest prefix that
  // is cached.
  using Result = absl::StatusOr<std::shared_ptr<const ResolvedView>>;
  const std::function<Result(size_t)> after = [&](size_t count) -> Result {
    if (count == 0) return base.view;
    return cache_.GetOrMake<ResolvedView>(
        {identities[count].digest, base.stores},
        [&]() -> absl::StatusOr<ResolvedView> {
          JAGFEED_ASSIGN_OR_RETURN(const auto before, after(count - 1));
          Operation operation = view.operations[count - 1];
          if (auto* select = std::get_if<SelectOp>(&operation);
              select != nullptr && !select->digest.empty()) {
            JAGFEED_ASSIGN_OR_RETURN(select->positions,
                                     FindPositions(select->digest));
          }
          return before->Apply(operation, epoch);
        });
  };
  JAGFEED_ASSIGN_OR_RETURN(base.view, after(view.operations.size()));
  base.identity = identities.back();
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
    digest = PositionsDigest(positions->span<const int64_t>());
    if (expected.empty() || digest == expected)
      return HeldPositions{*positions};
    return InvalidArgument(
        "the positions do not have the digest that was given");
  };
  if (expected.empty()) JAGFEED_RETURN_IF_ERROR(make().status());
  const absl::Status kept =
      cache_.GetOrMake<HeldPositions>(KeyOfList(digest), make).status();
  // A call that has received its list cannot start again. If the other call
  // that has this digest fails to keep it, the client is asked for the list
  // once more.
  if (!positions || !IsPending(kept)) JAGFEED_RETURN_IF_ERROR(kept);
  return digest;
}

absl::StatusOr<Buffer> Resolver::FindPositions(
    const std::string& digest) const {
  JAGFEED_ASSIGN_OR_RETURN(
      const auto held, cache_.GetOrMake<HeldPositions>(KeyOfList(digest), [] {
        return absl::AbortedError(
            "the view's list of positions is not on the server; send it with "
            "PutPositions, and try again");
      }));
  return held->positions;
}

}  // namespace jagfeed::server
