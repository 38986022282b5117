#ifndef JAGFEED_SERVER_REPLY_STREAM_H_
#define JAGFEED_SERVER_REPLY_STREAM_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/support/server_callback.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/reply.h"
#include "jagfeed/server/worker_pool.h"

namespace jagfeed::server {

// Sends a Reply, and deletes itself when the call is over.
//
// A worker makes one message and starts its write. Only when gRPC has taken
// that is the next one queued. So a client that stops reading holds one message
// and no thread. Exactly one task or write is outstanding until Finish, which
// is why nothing here needs a lock.
class ReplyStream final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
 public:
  // Runs on a worker. It sets `dataset` as soon as it can, for error messages.
  using Opener = std::function<absl::StatusOr<std::unique_ptr<Reply>>(
      std::string& dataset)>;

  ReplyStream(Opener open, WorkerPool& workers, Metrics& metrics);

  void OnWriteDone(bool ok) override;
  void OnDone() override;

 private:
  void SendNext();
  absl::StatusOr<bool> MakeNext();

  Opener open_;
  WorkerPool& workers_;
  Metrics& metrics_;
  std::string dataset_;
  std::unique_ptr<Reply> reply_;
  grpc::ByteBuffer message_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLY_STREAM_H_
