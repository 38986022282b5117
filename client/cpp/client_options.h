#ifndef JAGFEED_CLIENT_CLIENT_OPTIONS_H_
#define JAGFEED_CLIENT_CLIENT_OPTIONS_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace jagfeed {

// Asked about twenty times a second, on the thread that is waiting. An error
// ends the wait and becomes its result. Use CANCELLED.
using Interrupt = std::function<absl::Status()>;

struct ClientOptions {
  // How long a connection may stay lost before a call gives up.
  absl::Duration timeout = absl::Seconds(60);
  // On the server's host, read values straight from its memory.
  bool shared_memory = true;
  // Makes every wait interruptible, as by Ctrl-C.
  Interrupt interrupt = [] { return absl::OkStatus(); };
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_CLIENT_OPTIONS_H_
