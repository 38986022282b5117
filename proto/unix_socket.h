// The Unix socket over which a server hands its memory to clients, since gRPC
// cannot carry descriptors. No call here waits.

#ifndef JAGFEED_PROTO_UNIX_SOCKET_H_
#define JAGFEED_PROTO_UNIX_SOCKET_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/core/base/descriptor.h"

namespace jagfeed::wire {

// A name is a path, or "@" and an abstract name.
absl::StatusOr<Descriptor> ListenOn(const std::string& name);
absl::StatusOr<Descriptor> ConnectTo(const std::string& name);

// A short text, and up to 253 descriptors.
struct Packet {
  std::string text;
  std::vector<Descriptor> descriptors = {};
};

absl::Status Send(const Descriptor& socket, const Packet& packet);

// Any descriptors beyond `most_descriptors` are discarded. The text is empty if
// the peer has hung up.
absl::StatusOr<Packet> Receive(const Descriptor& socket,
                               size_t most_descriptors);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_UNIX_SOCKET_H_
