#ifndef JAGFEED_PROTO_ADDRESS_H_
#define JAGFEED_PROTO_ADDRESS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace jagfeed::wire {

// "HOST:PORT" or "unix:PATH".
struct Address {
  // Looks up a host name. Gives at least one address, and only those of IPv4 if
  // it has any: clients try both kinds, and some machines lack IPv6.
  static absl::StatusOr<std::vector<Address>> Resolve(const std::string& text);

  std::string ToString() const;
  bool is_unix() const { return !socket_path.empty(); }

  std::string host = {};  // Numeric. In brackets for IPv6.
  int port = 0;           // 0 asks for any free one.
  std::string socket_path = {};
  bool local = false;  // Only this machine can reach it.
};

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_ADDRESS_H_
