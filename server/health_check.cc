#include "jagfeed/server/health_check.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <memory>

#include "absl/strings/str_replace.h"
#include "jagfeed/core/base/descriptor.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/address.h"

namespace jagfeed::server {
namespace {

// The kernel would accept the connection even for a process that hangs.
bool HangsUp(const sockaddr& address, socklen_t size) {
  const Descriptor peer(socket(address.sa_family, SOCK_STREAM, 0));
  const timeval patience = {.tv_sec = 3, .tv_usec = 0};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(peer.get(), SOL_SOCKET, option, &patience, sizeof patience);
  std::array<char, 1024> greeting;
  return connect(peer.get(), &address, size) == 0 &&
         shutdown(peer.get(), SHUT_WR) == 0 &&
         recv(peer.get(), greeting.data(), greeting.size(), MSG_WAITALL) >= 0;
}

bool HangsUp(const wire::Address& address) {
  if (address.is_unix()) {
    sockaddr_un path = {.sun_family = AF_UNIX, .sun_path = {}};
    address.socket_path.copy(path.sun_path, sizeof path.sun_path - 1);
    return HangsUp(reinterpret_cast<sockaddr&>(path), sizeof path);
  }
  addrinfo* found = nullptr;
  const std::string host =
      absl::StrReplaceAll(address.host, {{"[", ""}, {"]", ""}});
  if (getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), nullptr,
                  &found) != 0)
    return false;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found,
                                                             freeaddrinfo);
  return HangsUp(*found->ai_addr, found->ai_addrlen);
}

}  // namespace

absl::Status CheckHealth(const std::string& listen) {
  JAGFEED_ASSIGN_OR_RETURN(const auto addresses,
                           wire::Address::Resolve(listen));
  if (HangsUp(addresses.front())) return absl::OkStatus();
  const int error = errno;
  return SystemFailure(error, "no server answers at ", Quoted(listen));
}

}  // namespace jagfeed::server
