// Tokens, as the server and the SDK both read them.

#ifndef JAGFEED_PROTO_CREDENTIALS_H_
#define JAGFEED_PROTO_CREDENTIALS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace jagfeed::wire {

inline constexpr const char* kTokenHeader = "authorization";
inline constexpr absl::string_view kTokenScheme = "Bearer ";

// No error holds any of a token.
absl::Status CheckToken(absl::string_view token);

// A token a line. Blank lines, and those that start with #, are skipped. A file
// with no text at all is an error.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_CREDENTIALS_H_
