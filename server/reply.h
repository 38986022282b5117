#ifndef JAGFEED_SERVER_REPLY_H_
#define JAGFEED_SERVER_REPLY_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"
#include "jagfeed/core/collate/usage.h"

namespace jagfeed::server {

// The messages of a reply, made one at a time on a worker.
class Reply {
 public:
  virtual ~Reply() = default;

  // Makes a message of about `bytes` at most. False at the end.
  virtual absl::StatusOr<bool> Next(int64_t bytes,
                                    grpc::ByteBuffer& message) = 0;

  // The rows in the messages so far.
  virtual int64_t rows() const { return 0; }

  // Of the finished batches in the messages since the last call.
  virtual Usage TakeUsage() { return {}; }
};

using OpenedReply = absl::StatusOr<std::unique_ptr<Reply>>;

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_REPLY_H_
