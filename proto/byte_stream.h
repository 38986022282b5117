// A stream of bytes carried by StreamRowsResponse messages. They are framed by
// hand, because protobuf would copy every byte once more on each side.

#ifndef JAGFEED_PROTO_BYTE_STREAM_H_
#define JAGFEED_PROTO_BYTE_STREAM_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/support/byte_buffer.h"
#include "jagfeed/core/tensor/buffer.h"
#include "jagfeed/core/tensor/value_sink.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::wire {

// Gathers short runs into pooled blocks. Long stored runs are not copied at
// all: the socket reads them straight from the mapping.
class ByteWriter final : public ValueSink {
 public:
  // `mappings` keeps alive whatever is passed to WriteStored.
  explicit ByteWriter(std::shared_ptr<const void> mappings)
      : mappings_(std::move(mappings)) {}

  void Write(Bytes run) override;
  void WriteStored(Bytes run) override;

  // Sets the size of the next messages, which is at most kMessageBytes.
  void set_message_bytes(int64_t bytes) { message_bytes_ = bytes; }
  // The bytes that would complete a message. Negative if there is more.
  int64_t room() const { return message_bytes_ - pending_; }

  // Takes up to a message's worth. False if nothing is pending.
  absl::StatusOr<bool> Take(grpc::ByteBuffer& message);

 private:
  // Moves what was copied since the last call into `slices_`.
  void CloseCopied();

  const std::shared_ptr<const void> mappings_;
  int64_t message_bytes_ = kLeastMessageBytes;
  std::deque<grpc::Slice> slices_;
  int64_t pending_ = 0;
  grpc::Slice block_;
  size_t closed_ = 0;  // Offsets in the block.
  size_t used_ = 0;
  absl::Status failure_;
};

// Reads the bytes where gRPC received them.
class ByteReader {
 public:
  // Gives the next message, or false at a clean end.
  using Receiver = std::function<absl::StatusOr<bool>(grpc::ByteBuffer&)>;

  explicit ByteReader(Receiver receive) : receive_(std::move(receive)) {}

  // Waits for more bytes if need be.
  absl::StatusOr<bool> AtEnd();

  // It is an error if the stream ends first.
  absl::Status Read(int64_t size, ValueSink& sink);
  absl::Status Read(std::span<std::byte> out);

 private:
  absl::Status SkipFraming(size_t message_bytes);

  Receiver receive_;
  std::vector<grpc::Slice> slices_;  // Of the current message.
  size_t next_slice_ = 0;
  Bytes unread_;  // Of the current slice.
};

// The status for a reply that breaks the protocol.
absl::Status MalformedReply(absl::string_view fault);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_BYTE_STREAM_H_
