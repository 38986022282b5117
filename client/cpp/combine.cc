#include "jagfeed/client/combine.h"

#include <memory>
#include <optional>
#include <utility>

#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed {
namespace {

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
    *state->spec.add_parts() = std::move(pinned.spec);
    state->lists.merge(pinned.lists);
  }
  state->spec.set_dataset(
      absl::StrCat(parts[0].name(), parts.size() > 1 ? " and others" : ""));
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
