#ifndef JAGFEED_SERVER_REPLY_H_
#define JAGFEED_SERVER_REPLY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"
#include "jagfeed/core/collate/usage.h"

namespace jagfeed::server {

// The messages of a streaming reply, made one at a time on a worker.
class Reply {
 public:
  virtual ~Reply() = default;

  // False at the end.
  virtual absl::StatusOr<bool> Next(grpc::ByteBuffer& message) = 0;

  // The rows in the messages so far.
  virtual int64_t rows() const = 0;

  // Of the finished batches in the messages since the last call.
  virtual Usage TakeUsage() { return {}; }
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLY_H_
