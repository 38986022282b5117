#include "jagfeed/server/address.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::server {

absl::StatusOr<Address> Address::Resolve(const std::string& text) {
  if (absl::string_view path = text;
      absl::ConsumePrefix(&path, "unix:") && !path.empty()) {
    absl::ConsumePrefix(&path, "//");
    return Address{.socket_path = std::string(path), .local = true};
  }

  constexpr int kLastPort = 65535;
  Address address;
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > kLastPort) {
    return InvalidArgument(Quoted(text), " is not HOST:PORT or unix:PATH");
  }
  const std::string host(absl::StripSuffix(
      absl::StripPrefix(absl::string_view(text).substr(0, colon), "["), "]"));

  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, nullptr, &found)) {
    return InvalidArgument("cannot resolve ", Quoted(host), ": ",
                           gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found,
                                                             freeaddrinfo);
  // IPv4 if the name has it: clients try both, and some machines lack IPv6.
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) {
    chosen = chosen->ai_next;
  }
  if (chosen == nullptr) chosen = found;
  std::array<char, NI_MAXHOST> numeric = {};
  getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric.data(),
              numeric.size(), nullptr, 0, NI_NUMERICHOST);
  address.host = chosen->ai_family == AF_INET
                     ? std::string(numeric.data())
                     : absl::StrCat("[", numeric.data(), "]");
  address.local = address.host.starts_with("127.") || address.host == "[::1]";
  return address;
}

std::string Address::ToString() const {
  return is_unix() ? "unix:" + socket_path : absl::StrCat(host, ":", port);
}

}  // namespace jagfeed::server
