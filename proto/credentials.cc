#include "jagfeed/proto/credentials.h"

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {

absl::Status CheckToken(absl::string_view token) {
  constexpr size_t kLongest = 4096;
  if (!token.empty() && token.size() <= kLongest &&
      std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return InvalidArgument("a token must be 1 to ", kLongest,
                         " ASCII characters, with no spaces");
}

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path) {
  std::ifstream file(path);
  if (const int error = errno; !file)
    return SystemFailure(error, "cannot open ", Quoted(path));
  std::vector<std::string> tokens;
  bool blank = true;
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    const absl::string_view text =
        absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xef\xbb\xbf"));
    blank &= text.empty();
    if (text.empty() || text[0] == '#') continue;
    JAGFEED_RETURN_IF_ERROR(
        Within(CheckToken(text), Quoted(path), ", line ", number));
    tokens.emplace_back(text);
  }
  if (blank) return InvalidArgument(Quoted(path), " has no token");
  return tokens;
}

}  // namespace jagfeed::wire
