#ifndef JAGFEED_SERVER_HEALTH_CHECK_H_
#define JAGFEED_SERVER_HEALTH_CHECK_H_

#include <string>

#include "absl/status/status.h"

namespace jagfeed::server {

// Whether the server that has this --listen is up. It needs no credentials:
// it connects, says nothing, and waits for the server to notice.
absl::Status CheckHealth(const std::string& listen);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_HEALTH_CHECK_H_
