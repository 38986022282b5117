#ifndef JAGFEED_CLIENT_INTERNAL_TLS_DIAGNOSIS_H_
#define JAGFEED_CLIENT_INTERNAL_TLS_DIAGNOSIS_H_

#include <string>

#include "absl/status/status.h"
#include "jagfeed/client/client_options.h"
#include "jagfeed/proto/tls_files.h"

namespace jagfeed::internal {

// Finds out whether TLS is why the server at `address` cannot be reached, by
// making a handshake of its own. gRPC reports every such mistake as a
// connection that closed.
//
// `files` is null for a client that does not use TLS. Returns UNAUTHENTICATED
// with the mistake, or the interrupt's error, or OK if it finds none within a
// second or two.
absl::Status DiagnoseTls(const std::string& address,
                         const std::string& server_name,
                         const wire::TlsFiles* files,
                         const Interrupt& interrupt);

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_TLS_DIAGNOSIS_H_
