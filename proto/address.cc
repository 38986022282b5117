#include "jagfeed/proto/address.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {

absl::StatusOr<std::vector<Address>> Address::Resolve(const std::string& text) {
  if (absl::string_view path = text;
      absl::ConsumePrefix(&path, "unix:") && !path.empty()) {
    absl::ConsumePrefix(&path, "//");
    return std::vector{
        Address{.socket_path = std::string(path), .local = true}};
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

  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    return InvalidArgument("cannot resolve ", Quoted(host), ": ",
                           gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found,
                                                             freeaddrinfo);
  std::vector<Address> ipv4;
  std::vector<Address> ipv6;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> numeric = {};
    getnameinfo(each->ai_addr, each->ai_addrlen, numeric.data(), numeric.size(),
                nullptr, 0, NI_NUMERICHOST);
    const bool is_ipv4 = each->ai_family == AF_INET;
    address.host = is_ipv4 ? std::string(numeric.data())
                           : absl::StrCat("[", numeric.data(), "]");
    address.local = address.host.starts_with("127.") || address.host == "[::1]";
    (is_ipv4 ? ipv4 : ipv6).push_back(address);
  }
  return ipv4.empty() ? ipv6 : ipv4;
}

std::string Address::ToString() const {
  return is_unix() ? "unix:" + socket_path : absl::StrCat(host, ":", port);
}

}  // namespace jagfeed::wire
