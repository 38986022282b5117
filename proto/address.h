#ifndef JAGFEED_PROTO_ADDRESS_H_
#define JAGFEED_PROTO_ADDRESS_H_

#include <sys/socket.h>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/base/descriptor.h"

namespace jagfeed::wire {

// "HOST:PORT" or "unix:PATH".
struct Address {
  // Looks up a host name. Gives at least one address, and only those of IPv4 if
  // it has any: clients try both kinds, and some machines lack IPv6.
  static absl::StatusOr<std::vector<Address>> Resolve(const std::string& text);

  // The socket on which a server and its clients meet when neither is given an
  // address. It lies in a folder that only this user can enter, which this
  // makes if need be. It is an error if the folder is not so.
  static absl::StatusOr<std::string> Default();

  std::string ToString() const;
  // Opens a non-blocking stream socket, and calls attach(socket, address,
  // size), as bind or connect would be called. Sets errno and returns none if
  // either fails.
  Descriptor Open(
      absl::FunctionRef<int(int, const sockaddr*, socklen_t)> attach) const;
  // Starts to connect. The socket becomes writable once that has ended.
  Descriptor Connect() const;
  bool is_unix() const { return !socket_path.empty(); }

  std::string host = {};  // Numeric. In brackets for IPv6.
  int port = 0;           // 0 asks for any free one.
  std::string socket_path = {};
  bool local = false;  // Only this machine can reach it.
};

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_ADDRESS_H_
