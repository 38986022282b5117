#ifndef JAGFEED_SERVER_SECRET_H_
#define JAGFEED_SERVER_SECRET_H_

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <array>

#include "absl/strings/string_view.h"

namespace jagfeed::server {

// A token or a ticket. It keeps only a hash, which cannot be logged by mistake,
// and comparing two takes the same time whatever they are.
class Secret {
 public:
  explicit Secret(absl::string_view text) {
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           hash_.data());
  }

  friend bool operator==(const Secret& a, const Secret& b) {
    return CRYPTO_memcmp(a.hash_.data(), b.hash_.data(), a.hash_.size()) == 0;
  }

 private:
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash_ = {};
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_SECRET_H_
