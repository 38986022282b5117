// The life of one call to the server, whatever its method.
//
// To gRPC every call is a stream in both directions. So the server sees a call
// as soon as its headers come, and can refuse it before any request is
// received. It then reads the first request, and queues the method's handler on
// a pool. A call that waits, for its turn, for a plan or for its client to
// read, holds no thread.
//
// A stream's replies are made one at a time. A worker makes the next while gRPC
// writes the last, and whichever of the two ends later goes on. So a client
// that stops reading holds two messages.

#ifndef JAGFEED_SERVER_CALL_H_
#define JAGFEED_SERVER_CALL_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/worker_pool.h"
#include "jagfeed/server/gate.h"
#include "jagfeed/server/metrics.h"
#include "jagfeed/server/reply.h"

namespace jagfeed::server {

// What a handler may do with its call.
class Call {
 public:
  // Names the dataset that the call is about, for error messages.
  virtual void set_dataset(std::string name) = 0;
  // For an upload: waits for its next message, and returns false at its end.
  // Returns CANCELLED if the client has gone, and DEADLINE_EXCEEDED after
  // `patience`.
  virtual absl::StatusOr<bool> Read(google::protobuf::MessageLite& message,
                                    std::chrono::nanoseconds patience) = 0;

 protected:
  ~Call() = default;
};

struct Method {
  enum class Kind : uint8_t {
    kPing,    // It has one reply, and its request is never read.
    kUnary,   // It has one request and one reply.
    kUpload,  // The handler reads the requests after the first.
    kStream,  // It has one request and many replies.
    // The same, and later StreamRowsRequests give credit for the replies.
    // gRPC's own flow control takes a busy client for a distant one, and sends
    // it far ahead.
    kCreditedStream,
  };

  std::string name;
  Kind kind;
  std::optional<Right> needs;
  WorkerPool* pool;  // Where `open` runs.
  // Handles the first request. If it returns a status that IsPending, it is
  // called again later, so it must not have changed anything.
  std::function<OpenedReply(const grpc::ByteBuffer& request, Call& call)> open;
  // If set, gives the call's lane in the pool.
  std::function<std::string(grpc::ByteBuffer request)> lane = {};
};

// What all the calls of a server share, and the limits on them together.
struct CallResources {
  Metrics& metrics;
  WorkerPool& workers;  // They make the messages of streams.
  const int64_t max_streams;
  // What gRPC may receive of a request that nobody is reading yet.
  const int64_t window_bytes;
  MemoryBudget waiting_uploads;

  std::atomic<int64_t> streams = 0;
  std::atomic<int64_t> other_calls = 0;
  std::atomic<int64_t> message_bytes =
      0;  // The sum of the streams' message sizes.
};

using Reactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Serves one call, or ends it with `admitted` if that is an error. The result
// deletes itself once the call is over. The method and the resources must
// outlive that.
Reactor* StartCall(grpc::CallbackServerContext& context, const Method& method,
                   CallResources& resources, const absl::Status& admitted);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_CALL_H_
