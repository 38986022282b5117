#include "jagfeed/client/combine.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "jagfeed/client/internal/shard_set.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed {
namespace {

int JoinDepth(const v1::View& view) {
  int deepest = 0;
  for (const v1::View& part : view.parts())
    deepest = std::max(deepest, 1 + JoinDepth(part));
  return deepest;
}

bool HasMix(const v1::View& view) {
  return view.has_mix() || std::ranges::any_of(view.parts(), HasMix);
}

// The same rows, as a part of a view that spans servers.
absl::StatusOr<internal::ViewState> AsShards(internal::ViewState part) {
  if (HasMix(part.spec) ||
      (!part.shards.empty() && !part.spec.operations().empty())) {
    return InvalidArgument(
        "across servers, a part may be a view on one server or a plain concat "
        "of those, and holds no mix");
  }
  if (!part.shards.empty()) return part;
  internal::ViewState outlined;
  outlined.spec.set_dataset(part.spec.dataset());
  JAGFEED_ASSIGN_OR_RETURN(*outlined.spec.mutable_outline(), part.Outline());
  outlined.shards = {{std::make_shared<internal::ViewState>(std::move(part)),
                      outlined.spec.outline()}};
  return outlined;
}

absl::StatusOr<View> Combine(const std::vector<View>& parts,
                             const std::optional<MixOptions>& mix,
                             bool allow_partial) {
  if (parts.empty()) return InvalidArgument("there must be at least one part");
  auto state = std::make_shared<internal::ViewState>();
  state->connection = parts[0].state().connection;
  const bool sharded = std::ranges::any_of(parts, [&](const View& part) {
    return !part.state().shards.empty() ||
           part.state().connection->address() != state->connection->address();
  });
  std::vector<internal::ViewState> resolved;
  for (const View& part : parts) {
    internal::ViewState& pinned = resolved.emplace_back(part.state());
    if (!pinned.rows) JAGFEED_RETURN_IF_ERROR(pinned.Resolve());
  }
  JAGFEED_RETURN_IF_ERROR(internal::SettleShardSets(resolved, allow_partial));
  for (internal::ViewState& pinned : resolved) {
    if (sharded) {
      JAGFEED_ASSIGN_OR_RETURN(pinned, AsShards(std::move(pinned)));
    }
    std::ranges::move(pinned.shards, std::back_inserter(state->shards));
    v1::View& spec = pinned.spec;
    if (!mix && !spec.parts().empty() && !spec.has_mix() &&
        spec.operations().empty()) {
      state->spec.mutable_parts()->MergeFrom(spec.parts());
    } else {
      *state->spec.add_parts() = std::move(spec);
    }
    state->lists.merge(pinned.lists);
  }
  if (state->shards.size() > kMaxShards)
    return InvalidArgument("a view may have ", kMaxShards, " shards");
  if (JoinDepth(state->spec) > kMaxJoinDepth) {
    return InvalidArgument("joins may nest ", kMaxJoinDepth,
                           " deep; join more parts at once");
  }
  constexpr absl::string_view kOthers = " and others";
  const bool several = std::ranges::count(parts, parts[0].name(), &View::name) <
                           std::ssize(parts) &&
                       !absl::EndsWith(parts[0].name(), kOthers);
  state->spec.set_dataset(
      absl::StrCat(parts[0].name(), several ? kOthers : ""));
  if (mix) *state->spec.mutable_mix() = wire::ToProto(*mix);
  JAGFEED_RETURN_IF_ERROR(state->Resolve());
  return View(std::move(state));
}

}  // namespace

absl::StatusOr<View> Concat(const std::vector<View>& parts,
                            const ConcatOptions& options) {
  return Combine(parts, std::nullopt, options.allow_partial);
}

absl::StatusOr<View> Mix(const std::vector<View>& parts,
                         const MixOptions& options) {
  return Combine(parts, options, /*allow_partial=*/false);
}

}  // namespace jagfeed
