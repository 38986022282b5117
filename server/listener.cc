#include "jagfeed/server/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "absl/strings/escaping.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::server {
namespace {

// Neither HTTP/2 nor TLS begins like this. The answer is kHealthy, or what is
// wrong.
constexpr absl::string_view kHealthQuestion = "jagfeed health?\n";
constexpr absl::string_view kHealthy = "ok";

void Enable(int socket, int level, int option, int value = 1) {
  setsockopt(socket, level, option, &value, sizeof value);
}

int BindAndListen(int socket, const sockaddr* address, socklen_t size) {
  Enable(socket, SOL_SOCKET, SO_REUSEADDR);
  Enable(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return bind(socket, address, size) == 0 ? listen(socket, SOMAXCONN) : -1;
}

// Either wildcard takes both IPv4 and IPv6, where the host has both.
Descriptor Listen(wire::Address address) {
  if (address.host == "0.0.0.0" || address.host == "[::]") {
    address.host = "[::]";
    if (Descriptor both = address.Open(BindAndListen);
        both.valid() || errno == EADDRINUSE)
      return both;
    address.host = "0.0.0.0";
  }
  return address.Open(BindAndListen);
}

int PortOf(const Descriptor& socket) {
  sockaddr_in6 bound =
      {};  // The port has the same place in both kinds of address.
  socklen_t size = sizeof bound;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  return ntohs(bound.sin6_port);
}

bool Await(const Descriptor& socket, int16_t event) {
  constexpr int kPatienceMs = 3000;
  pollfd watched = {socket.get(), event, 0};
  errno = ETIMEDOUT;
  return poll(&watched, 1, kPatienceMs) == 1;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(
    const wire::Address& address) {
  auto listener = std::make_unique<Listener>();
  if (address.is_unix()) {
    // Only the lock's holder may take the place of a socket that is left there.
    JAGFEED_ASSIGN_OR_RETURN(listener->lock_,
                             LockFile(address.socket_path + ".lock"));
    if (std::error_code ignored;
        std::filesystem::is_socket(address.socket_path, ignored))
      std::filesystem::remove(address.socket_path, ignored);
  }
  Descriptor socket = Listen(address);
  if (const int error = errno; !socket.valid()) {
    return FailedPrecondition(
        SystemFailure(error, "cannot listen on ", address.ToString()).message(),
        "; is it in use, or not this host's? See --listen");
  }
  listener->address_ = address;
  if (!address.is_unix()) listener->address_.port = PortOf(socket);
  listener->socket_ = std::move(socket);
  return listener;
}

Listener::~Listener() {
  acceptor_.reset();
  if (address_.is_unix()) unlink(address_.socket_path.c_str());
}

void Listener::Start(Grpc& grpc, std::function<absl::Status()> health) {
  const int listener = socket_.get();
  acceptor_.emplace(
      std::move(socket_),
      [&grpc, listener, health = std::move(health)](Descriptor peer) {
        std::array<char, kHealthQuestion.size()> start = {};
        if (recv(peer.get(), start.data(), start.size(), MSG_PEEK) <= 0) return;
        if (absl::string_view(start.data(), start.size()) == kHealthQuestion) {
          const absl::Status status = health();
          const absl::string_view answer =
              status.ok() ? kHealthy : status.message();
          // To close with the question unread would reset the connection.
          recv(peer.get(), start.data(), start.size(), 0);
          send(peer.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
          return;
        }
        Enable(peer.get(), IPPROTO_TCP, TCP_NODELAY);
        Grpc::NewConnectionParameters connection;
        connection.listener_fd = listener;
        connection.fd = peer.Release();
        grpc.HandleNewConnection(&connection);
      });
}

absl::Status CheckHealth(const std::string& listen) {
  JAGFEED_ASSIGN_OR_RETURN(const auto addresses,
                           wire::Address::Resolve(listen));
  const Descriptor peer = addresses.front().Connect();
  std::array<char, 256> answer = {};
  ssize_t size = -1;
  if (peer.valid() && Await(peer, POLLOUT) &&
      send(peer.get(), kHealthQuestion.data(), kHealthQuestion.size(),
           MSG_NOSIGNAL) > 0 &&
      Await(peer, POLLIN)) {
    errno = ECONNRESET;
    size = recv(peer.get(), answer.data(), answer.size(), 0);
  }
  if (const int error = errno; size <= 0)
    return SystemFailure(error, "no server answers at ", Quoted(listen));
  if (const absl::string_view text(answer.data(), size); text != kHealthy)
    return FailedPrecondition("the server at ", Quoted(listen),
                              " is not healthy: ", absl::CHexEscape(text));
  return absl::OkStatus();
}

}  // namespace jagfeed::server
