#include "jagfeed/proto/address.h"

#include <netdb.h>
#include <sys/socket.h>

#include <sys/stat.h>
#include <sys/un.h>
#include <array>
#include <cerrno>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// `host` may be in brackets.
absl::StatusOr<AddressList> LookUp(absl::string_view host, int port) {
  const std::string bare(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(bare.c_str(), std::to_string(port).c_str(),
                                    &hints, &found))
    return InvalidArgument("cannot resolve ", Quoted(bare), ": ",
                           gai_strerror(error));
  return AddressList(found, freeaddrinfo);
}

}  // namespace

absl::StatusOr<std::vector<Address>> Address::Resolve(const std::string& text) {
  if (absl::string_view path = text;
      absl::ConsumePrefix(&path, "unix:") && !path.empty()) {
    absl::ConsumePrefix(&path, "//");
    if (constexpr size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
        path.size() > kLongest)
      return InvalidArgument("a socket's path may have ", kLongest,
                             " bytes, and this has more: ", Quoted(path));
    // gRPC's clients would take it for a list.
    if (path.find(',') != absl::string_view::npos)
      return InvalidArgument("a socket's path may not hold a comma: ",
                             Quoted(path));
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
  JAGFEED_ASSIGN_OR_RETURN(
      const auto found,
      LookUp(absl::string_view(text).substr(0, colon), address.port));
  std::vector<Address> ipv4;
  std::vector<Address> ipv6;
  for (const addrinfo* each = found.get(); each != nullptr;
       each = each->ai_next) {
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

absl::StatusOr<std::string> Address::Default() {
  // TMPDIR and XDG_RUNTIME_DIR differ among one user's shells and batch jobs.
  const std::string folder = absl::StrCat("/tmp/jagfeed-", geteuid());
  struct stat info = {};
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &info) != 0) {
    const int error = errno;
    return SystemFailure(error, "cannot make ", Quoted(folder),
                         " for the default socket");
  }
  if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() ||
      (info.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat(Quoted(folder),
                     " is for the default socket, but is not a folder private "
                     "to this user; remove it, or give an address"));
  }
  return absl::StrCat("unix:", folder, "/socket");
}

Descriptor Address::Open(
    absl::FunctionRef<int(int, const sockaddr*, socklen_t)> attach) const {
  const auto open = [&](const sockaddr* address, socklen_t size) {
    Descriptor opened(socket(address->sa_family,
                             SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    return opened.valid() && attach(opened.get(), address, size) == 0
               ? std::move(opened)
               : Descriptor();
  };
  if (is_unix()) {
    sockaddr_un path = {.sun_family = AF_UNIX, .sun_path = {}};
    socket_path.copy(path.sun_path, sizeof path.sun_path - 1);
    return open(reinterpret_cast<sockaddr*>(&path), sizeof path);
  }
  const auto found = LookUp(host, port);
  return found.ok() ? open((*found)->ai_addr, (*found)->ai_addrlen)
                    : Descriptor();
}

Descriptor Address::Connect() const {
  return Open([](int socket, const sockaddr* address, socklen_t size) {
    return connect(socket, address, size) == 0 || errno == EINPROGRESS ? 0 : -1;
  });
}

std::string Address::ToString() const {
  return is_unix() ? "unix:" + socket_path : absl::StrCat(host, ":", port);
}

}  // namespace jagfeed::wire
