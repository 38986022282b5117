#include "jagfeed/proto/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>

#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

constexpr size_t kMostDescriptors = 253;  // Linux's limit.

struct alignas(cmsghdr) Control
    : std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> {};

// `attach` is bind or connect.
absl::StatusOr<Descriptor> Open(const std::string& name, const char* action,
                                auto attach) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  if (name.size() >= sizeof address.sun_path) {
    return InvalidArgument("the socket's name is too long: ", Quoted(name));
  }
  name.copy(address.sun_path, name.size());
  if (name.starts_with('@')) address.sun_path[0] = '\0';
  Descriptor opened(
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (opened.valid() &&
      attach(opened.get(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + name.size()) == 0) {
    return opened;
  }
  const int error = errno;
  return SystemFailure(error, "cannot ", action, " ", Quoted(name));
}

}  // namespace

absl::StatusOr<Descriptor> ListenOn(const std::string& name) {
  return Open(name, "listen on",
              [](int socket, const sockaddr* address, socklen_t size) {
                return bind(socket, address, size) == 0
                           ? listen(socket, SOMAXCONN)
                           : -1;
              });
}

absl::StatusOr<Descriptor> ConnectTo(const std::string& name) {
  return Open(name, "connect to", connect);
}

absl::Status Send(const Descriptor& socket, const Packet& packet) {
  const size_t count = packet.descriptors.size();
  if (count > kMostDescriptors)
    return ResourceExhausted("cannot send ", count, " descriptors");
  iovec text = {const_cast<char*>(packet.text.data()), packet.text.size()};
  msghdr message = {};
  message.msg_iov = &text;
  message.msg_iovlen = 1;
  Control control = {};
  if (count > 0) {
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(count * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    auto* numbers = reinterpret_cast<int*>(CMSG_DATA(rights));
    for (const Descriptor& descriptor : packet.descriptors)
      *numbers++ = descriptor.get();
  }
  if (sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
    return absl::OkStatus();
  return SystemFailure(errno, "cannot send on the socket");
}

absl::StatusOr<Packet> Receive(const Descriptor& socket,
                               size_t most_descriptors) {
  std::array<char, 64> buffer;
  iovec text = {buffer.data(), buffer.size()};
  msghdr message = {};
  message.msg_iov = &text;
  message.msg_iovlen = 1;
  Control control = {};
  message.msg_control = control.data();
  message.msg_controllen =
      CMSG_LEN(std::min(most_descriptors, kMostDescriptors) * sizeof(int));
  const ssize_t size =
      recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) return SystemFailure(errno, "cannot receive on the socket");

  Packet packet = {std::string(buffer.data(), size)};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    const auto* numbers = reinterpret_cast<const int*>(CMSG_DATA(rights));
    for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len;
         ++i) {
      packet.descriptors.emplace_back(numbers[i]);
    }
  }
  return packet;
}

}  // namespace jagfeed::wire
