#include "jagfeed/server/gate.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/credentials.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {

absl::StatusOr<std::unique_ptr<Gate>> Gate::Create(
    const std::string& read_write_file, const std::string& read_only_file) {
  auto gate = std::make_unique<Gate>();
  for (TokenFile file : {TokenFile{read_write_file, Right::kWrite},
                         TokenFile{read_only_file, Right::kRead}}) {
    if (file.path.empty()) continue;
    JAGFEED_RETURN_IF_ERROR(gate->Read(file));
    gate->files_.push_back(std::move(file));
  }
  return gate;
}

absl::Status Gate::Read(TokenFile& file) {
  JAGFEED_ASSIGN_OR_RETURN(const std::vector<std::string> texts,
                           wire::ReadTokens(file.path));
  std::vector<Secret> tokens(texts.begin(), texts.end());
  const std::lock_guard lock(mutex_);
  file.tokens.swap(tokens);
  return absl::OkStatus();
}

void Gate::Refresh() {
  for (TokenFile& file : files_) {
    // A file that is caught while it is rewritten must not stop a training run.
    const absl::Status status = Read(file);
    if (std::exchange(file.readable, status.ok()) && !status.ok()) {
      spdlog::warn("keeping the last tokens: {}",
                   std::string(status.message()));
    }
  }
}

absl::Status Gate::Admit(const grpc::ServerContextBase& call, Right needed) {
  if (!needs_token()) return absl::OkStatus();
  const auto header = call.client_metadata().find(wire::kTokenHeader);
  absl::string_view text;
  if (header != call.client_metadata().end())
    text = {header->second.data(), header->second.size()};
  if (!absl::StartsWithIgnoreCase(text, wire::kTokenScheme)) {
    return absl::UnauthenticatedError("this server needs a token");
  }
  const Secret token(text.substr(wire::kTokenScheme.size()));

  std::optional<Right> held;
  const std::lock_guard lock(mutex_);
  for (const TokenFile& file : files_) {
    if (std::ranges::count(file.tokens, token) > 0)
      held = std::max(held, std::optional(file.right));
  }
  if (!held) return absl::UnauthenticatedError("the token is not valid");
  return held >= needed ? absl::OkStatus()
                        : absl::PermissionDeniedError("the token is read-only");
}

}  // namespace jagfeed::server
