#ifndef JAGFEED_SERVER_ACCEPTOR_H_
#define JAGFEED_SERVER_ACCEPTOR_H_

#include <functional>
#include <thread>

#include "jagfeed/core/base/descriptor.h"

namespace jagfeed::server {

// Accepts connections on a thread of its own, and passes each on once its peer
// has sent something or hung up.
//
// It leaves the last eighth of the process's descriptors to files. A connection
// that would take one of those displaces the one that has been silent longest
// or, if there is none, is closed, and its client tries again. Unlike
// gRPC 1.51's own listener, it goes on after the process has run out of
// descriptors.
class Acceptor {
 public:
  // `listener` is non-blocking, and so are the sockets that `on_ready` gets.
  // `on_ready` runs on the acceptor's thread, and must not wait.
  Acceptor(Descriptor listener, std::function<void(Descriptor peer)> on_ready);
  ~Acceptor();

 private:
  void Run() const;

  const Descriptor listener_;
  const std::function<void(Descriptor)> on_ready_;
  std::thread thread_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_ACCEPTOR_H_
