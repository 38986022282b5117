#ifndef JAGFEED_SERVER_ADDRESS_H_
#define JAGFEED_SERVER_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"

namespace jagfeed::server {

// Where the server listens: "HOST:PORT" or "unix:PATH".
struct Address {
  // Looks up a host name once, so that what is checked is what is bound.
  static absl::StatusOr<Address> Resolve(const std::string& text);

  std::string ToString() const;
  bool is_unix() const { return !socket_path.empty(); }

  std::string host = {};  // Numeric. In brackets for IPv6.
  int port = 0;           // 0 asks for any free one.
  std::string socket_path = {};
  bool local = false;  // Only this machine can reach it.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_ADDRESS_H_
