#ifndef JAGFEED_PROTO_TLS_FILES_H_
#define JAGFEED_PROTO_TLS_FILES_H_

#include <openssl/ssl.h>

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace jagfeed::wire {

// A text for each of the three PEM files: their paths, or their contents. Any
// may be empty.
struct TlsTexts {
  friend bool operator==(const TlsTexts&, const TlsTexts&) = default;

  std::string authority;
  std::string certificate;
  std::string key;
};

using SslContext = std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)>;

// The last contents of the files that were fit to use. gRPC aborts on an empty
// certificate, and fails every handshake if the key is another's, so it is
// given only what has passed here. Not thread-safe.
class TlsFiles {
 public:
  static absl::StatusOr<TlsFiles> Read(TlsTexts paths);

  // Reads the files again, and returns whether contents() has changed. If they
  // are unfit, it keeps the last contents, and passes a message to `warn` once.
  bool Refresh(absl::FunctionRef<void(const std::string&)> warn);

  const TlsTexts& contents() const { return contents_; }
  // A context that trusts the authority, and presents the certificate.
  absl::StatusOr<SslContext> NewContext() const;

 private:
  TlsTexts paths_;
  TlsTexts contents_;
  absl::Status last_reading_;
};

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_TLS_FILES_H_
