#include "jagfeed/server/certificates.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/store/file.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {

absl::StatusOr<Certificates> Certificates::Read(wire::TlsTexts paths) {
  JAGFEED_ASSIGN_OR_RETURN(wire::TlsFiles files,
                           wire::TlsFiles::Read(std::move(paths)));
  Certificates certificates(std::move(files));
  JAGFEED_RETURN_IF_ERROR(certificates.UpdateCopies());
  return certificates;
}

std::shared_ptr<grpc::ServerCredentials> Certificates::NewCredentials() const {
  namespace tls = grpc::experimental;
  const bool mutual = !files_.contents().authority.empty();
  const auto path = [this](int copy) {
    return absl::StrCat("/proc/self/fd/", copies_[copy]);
  };
  tls::TlsServerCredentialsOptions settings(
      std::make_shared<tls::FileWatcherCertificateProvider>(
          path(0), path(1), mutual ? path(2) : "", /*refresh_interval_sec=*/1));
  settings.watch_identity_key_cert_pairs();
  if (mutual) {
    settings.watch_root_certs();
    settings.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(settings);
}

void Certificates::Refresh() {
  stale_ |= files_.Refresh(
      [](const std::string& message) { spdlog::warn("{}", message); });
  if (!stale_ || !UpdateCopies().ok()) return;
  stale_ = false;
  spdlog::info("using renewed TLS files");
}

absl::Status Certificates::UpdateCopies() {
  const auto& [authority, certificate, key] = files_.contents();
  std::vector<File::Lease> made;
  for (const std::string* text : {&key, &certificate, &authority}) {
    Descriptor descriptor(memfd_create("tls", MFD_CLOEXEC));
    if (!descriptor.valid())
      return SystemFailure(errno, "cannot copy the TLS files");
    File copy(std::move(descriptor), "a copy of a TLS file");
    JAGFEED_RETURN_IF_ERROR(copy.Write(0, AsBytes(*text)));
    JAGFEED_ASSIGN_OR_RETURN(made.emplace_back(), copy.Open());
  }
  for (size_t i = 0; i < copies_.size(); ++i) {
    const int swapped = copies_[i] < 0
                            ? fcntl(made[i]->get(), F_DUPFD_CLOEXEC, 0)
                            : dup3(made[i]->get(), copies_[i], O_CLOEXEC);
    if (swapped < 0) return SystemFailure(errno, "cannot copy the TLS files");
    copies_[i] = swapped;
  }
  return absl::OkStatus();
}

}  // namespace jagfeed::server
