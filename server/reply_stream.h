#ifndef JAGFEED_SERVER_REPLY_STREAM_H_
#define JAGFEED_SERVER_REPLY_STREAM_H_

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "jagfeed/core/base/worker_pool.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/reply.h"

namespace jagfeed::server {

// What all the streams of a server share.
struct StreamWorkers {
  Metrics& metrics;
  // A first message may wait for a plan or a filter. So that it holds up no
  // other stream, there are enough of these for every rank of a large job.
  WorkerPool openers{2048};
  // More than the cores on a small machine: a gather may wait for the disk.
  WorkerPool workers{std::max(4U, std::thread::hardware_concurrency())};
};

// Runs on a worker. It sets `dataset` as soon as it can, for error messages.
using Opener = std::function<absl::StatusOr<std::unique_ptr<Reply>>(
    const grpc::ByteBuffer& request, std::string& dataset)>;

// Each of these sends a Reply, and deletes itself when the call is over.
//
// A worker makes the next message while gRPC writes the last, and whichever of
// the two ends later goes on. So a client that stops reading holds two messages
// and no thread.
grpc::ServerWriteReactor<grpc::ByteBuffer>* NewReplyStream(
    const grpc::ByteBuffer& request, Opener open, StreamWorkers& shared);

// This one reads StreamRowsRequests, and keeps within their credit. gRPC's own
// flow control takes a busy client for a distant one, and sends it far ahead.
grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* NewCreditedStream(
    Opener open, StreamWorkers& shared);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLY_STREAM_H_
