#ifndef JAGFEED_SERVER_REPLY_STREAM_H_
#define JAGFEED_SERVER_REPLY_STREAM_H_

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "grpcpp/support/server_callback.h"
#include "jagfeed/core/base/worker_pool.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/reply.h"

namespace jagfeed::server {

// Sends a Reply, and deletes itself when the call is over.
//
// A worker makes the next message while gRPC writes the last, and whichever of
// the two ends later goes on. So a client that stops reading holds two messages
// and no thread.
class ReplyStream final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
 public:
  // Runs on a worker. It sets `dataset` as soon as it can, for error messages.
  using Opener = std::function<absl::StatusOr<std::unique_ptr<Reply>>(
      std::string& dataset)>;

  // The first message, which may wait for a plan or a filter, is made by
  // `openers`, so that it holds up no other stream.
  ReplyStream(Opener open, WorkerPool& openers, WorkerPool& workers,
              Metrics& metrics);

  void OnWriteDone(bool ok) override;
  void OnDone() override;

 private:
  void QueueMake(WorkerPool& pool);
  absl::StatusOr<bool> Make();
  // Called at the end of each write and each make.
  void Join();

  WorkerPool& workers_;
  Metrics& metrics_;
  // Of the write and the make. Counting down hands over the members below.
  std::atomic<int> in_progress_ = 1;

  // The make's.
  Opener open_;
  std::string dataset_;
  std::unique_ptr<Reply> reply_;
  absl::StatusOr<bool> made_;
  grpc::ByteBuffer next_;

  // The write's.
  grpc::ByteBuffer writing_;
  bool connected_ = true;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLY_STREAM_H_
