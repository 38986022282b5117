#include "jagfeed/proto/credentials.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>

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

absl::Status CheckTlsFiles(const std::string& authority,
                           const std::string& certificate,
                           const std::string& key) {
  if (certificate.empty() != key.empty()) {
    return InvalidArgument(
        "a TLS certificate and its key must be given together");
  }
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> owner(
      SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  // Otherwise an encrypted key would ask for its password at the terminal.
  SSL_CTX_set_default_passwd_cb(context,
                                [](char*, int, int, void*) { return 0; });
  const auto unusable = [](const std::string& path, const char* role) {
    const char* reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return InvalidArgument("cannot use ", Quoted(path), " as ", role, ": ",
                           reason != nullptr ? reason : "it cannot be read");
  };
  if (!authority.empty() &&
      SSL_CTX_load_verify_locations(context, authority.c_str(), nullptr) != 1) {
    return unusable(authority, "a certificate authority, in PEM");
  }
  if (certificate.empty()) return absl::OkStatus();
  if (SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    return unusable(certificate, "a certificate, in PEM");
  }
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) !=
          1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return unusable(key, "the certificate's key, in PEM with no password");
  }
  return absl::OkStatus();
}

}  // namespace jagfeed::wire
