#ifndef JAGFEED_SERVER_GATE_H_
#define JAGFEED_SERVER_GATE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "jagfeed/server/secret.h"

namespace jagfeed::server {

enum class Right : uint8_t { kRead, kWrite };

// Decides who may make a call, by its bearer token. Thread-safe.
class Gate {
 public:
  // Either path may be empty. If both are, it admits everyone.
  static absl::StatusOr<std::unique_ptr<Gate>> Create(
      const std::string& read_write_file, const std::string& read_only_file);

  bool needs_token() const { return !files_.empty(); }

  // UNAUTHENTICATED or PERMISSION_DENIED. It goes by the files as they were at
  // the last Refresh, so it never waits for the disk.
  absl::Status Admit(const grpc::ServerContextBase& call, Right needed);
  // Reads the files again. Only one thread may call it.
  void Refresh();

 private:
  struct TokenFile {
    std::string path;
    Right right;
    std::vector<Secret> tokens = {};
    bool readable = true;
  };

  absl::Status Read(TokenFile& file);

  std::mutex mutex_;  // Guards the tokens in files_.
  std::vector<TokenFile> files_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_GATE_H_
