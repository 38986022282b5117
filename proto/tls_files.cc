#include "jagfeed/proto/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <cerrno>
#include <fstream>
#include <sstream>
#include <utility>

#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

constexpr const char* kAuthority = "a certificate authority, in PEM";
constexpr const char* kCertificate = "a certificate, in PEM";
constexpr const char* kKey = "the certificate's key, in PEM with no password";

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     const char* role) {
  if (path.empty()) return "";
  const std::ifstream file(path);
  if (const int error = errno; !file) {
    return InvalidArgument(
        SystemFailure(error, "cannot use ", Quoted(path), " as ", role)
            .message());
  }
  return (std::ostringstream() << file.rdbuf()).str();
}

// Without this, an encrypted key would ask for its password at the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/,
               void* /*data*/) {
  return 0;
}

auto ReaderOf(const std::string& pem) {
  return std::unique_ptr<BIO, int (*)(BIO*)>(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
}

// Calls use(index, certificate) for each one. Returns whether there is at least
// one, every call succeeded, and the text does not break off.
bool ForEachCertificate(const std::string& pem, auto use) {
  const auto reader = ReaderOf(pem);
  for (int index = 0;; ++index) {
    const std::unique_ptr<X509, void (*)(X509*)> certificate(
        PEM_read_bio_X509_AUX(reader.get(), nullptr, NoPassword, nullptr),
        X509_free);
    if (certificate == nullptr) {
      if (index == 0 ||
          ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return false;
      ERR_clear_error();
      return true;
    }
    if (use(index, certificate.get()) != 1) return false;
  }
}

absl::Status Unusable(const std::string& path, const char* role) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return InvalidArgument("cannot use ", Quoted(path), " as ", role, ": ",
                         reason != nullptr ? reason : "it has none");
}

}  // namespace

absl::StatusOr<TlsFiles> TlsFiles::Read(TlsTexts paths) {
  if (paths.certificate.empty() != paths.key.empty())
    return InvalidArgument(
        "a TLS certificate and its key must be given together");
  TlsFiles files;
  JAGFEED_ASSIGN_OR_RETURN(files.contents_.authority,
                           ReadFile(paths.authority, kAuthority));
  JAGFEED_ASSIGN_OR_RETURN(files.contents_.certificate,
                           ReadFile(paths.certificate, kCertificate));
  JAGFEED_ASSIGN_OR_RETURN(files.contents_.key, ReadFile(paths.key, kKey));
  files.paths_ = std::move(paths);
  JAGFEED_RETURN_IF_ERROR(files.NewContext().status());
  return files;
}

bool TlsFiles::Refresh(absl::FunctionRef<void(const std::string&)> warn) {
  absl::StatusOr<TlsFiles> read = Read(paths_);
  // Only the first counts, since a chain may end with an expired certificate
  // that nobody needs.
  const auto is_current = [](int index, X509* certificate) {
    return index > 0 ? 1
                     : X509_cmp_current_time(X509_get0_notAfter(certificate));
  };
  if (read.ok() && read->contents_.certificate != contents_.certificate &&
      !ForEachCertificate(read->contents_.certificate, is_current))
    read = InvalidArgument(Quoted(paths_.certificate), " has expired");
  const bool same_outcome =
      std::exchange(last_reading_, read.status()) == read.status();
  if (read.ok())
    return std::exchange(contents_, read->contents_) != read->contents_;
  if (!same_outcome)
    warn(absl::StrCat("keeping the last good TLS files: ",
                      read.status().message()));
  return false;
}

absl::StatusOr<SslContext> TlsFiles::NewContext() const {
  ERR_clear_error();
  SslContext owner(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  const auto trust = [&](int /*index*/, X509* certificate) {
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
  };
  if (!paths_.authority.empty() &&
      !ForEachCertificate(contents_.authority, trust))
    return Unusable(paths_.authority, kAuthority);
  if (paths_.certificate.empty()) return owner;

  const auto present = [&](int index, X509* certificate) {
    return index == 0 ? SSL_CTX_use_certificate(context, certificate)
                      : SSL_CTX_add1_chain_cert(context, certificate);
  };
  if (!ForEachCertificate(contents_.certificate, present))
    return Unusable(paths_.certificate, kCertificate);
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(ReaderOf(contents_.key).get(), nullptr,
                              NoPassword, nullptr),
      EVP_PKEY_free);
  if (key == nullptr || SSL_CTX_use_PrivateKey(context, key.get()) != 1 ||
      SSL_CTX_check_private_key(context) != 1)
    return Unusable(paths_.key, kKey);
  return owner;
}

}  // namespace jagfeed::wire
