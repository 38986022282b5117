#include "jagfeed/client/combine.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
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

absl::StatusOr<View> Combine(const std::vector<View>& parts,
                             const std::optional<MixOptions>& mix) {
  if (parts.empty()) return InvalidArgument("there must be at least one part");
  auto state = std::make_shared<internal::ViewState>();
  state->connection = parts[0].state().connection;
  for (const View& part : parts) {
    internal::ViewState pinned = part.state();
    if (pinned.connection->address() != state->connection->address()) {
      return InvalidArgument("the parts must be on one server");
    }
    if (!pinned.rows) JAGFEED_RETURN_IF_ERROR(pinned.Resolve());
    v1::View& spec = pinned.spec;
    if (!mix && !spec.parts().empty() && !spec.has_mix() &&
        spec.operations().empty()) {
      state->spec.mutable_parts()->MergeFrom(spec.parts());
    } else {
      *state->spec.add_parts() = std::move(spec);
    }
    state->lists.merge(pinned.lists);
  }
  if (JoinDepth(state->spec) > kMaxJoinDepth) {
    return InvalidArgument("joins may nest ", kMaxJoinDepth,
                           " deep; join more parts at once");
  }
  constexpr absl::string_view kOthers = " and others";
  const bool several =
      parts.size() > 1 && !absl::EndsWith(parts[0].name(), kOthers);
  state->spec.set_dataset(
      absl::StrCat(parts[0].name(), several ? kOthers : ""));
  if (mix) *state->spec.mutable_mix() = wire::ToProto(*mix);
  JAGFEED_RETURN_IF_ERROR(state->Resolve());
  return View(std::move(state));
}

}  // namespace

absl::StatusOr<View> Concat(const std::vector<View>& parts) {
  return Combine(parts, std::nullopt);
}

absl::StatusOr<View> Mix(const std::vector<View>& parts,
                         const MixOptions& options) {
  return Combine(parts, options);
}

}  // namespace jagfeed
