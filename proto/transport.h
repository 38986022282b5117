// What the server and the SDK agree on about gRPC itself.

#ifndef JAGFEED_PROTO_TRANSPORT_H_
#define JAGFEED_PROTO_TRANSPORT_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/status.h"

namespace jagfeed::wire {

// Throughput peaks here: smaller messages pay too often for a call into gRPC,
// and larger ones fall out of cache. It is also safely under the 4 MiB that a
// stock client accepts. It falls short of 1 MiB so that, with its framing, gRPC
// sends a message in one write.
inline constexpr int64_t kMessageBytes = 960 << 10;

// A server with too many streams for its memory sends smaller ones, down to
// this.
inline constexpr int64_t kLeastMessageBytes = 16 << 10;

// The largest message that the server or the SDK accepts.
inline constexpr int kMaxMessageBytes = 128 << 20;

// The SDK pings no more often than this, and the server tolerates it.
inline constexpr int kMinKeepaliveMs = 1000;

// The server ends every call with this trailer. A status without it was made by
// a proxy or by gRPC itself, and the call may simply be made again.
inline constexpr const char* kAnswerTrailer = "jagfeed-answer";
// gRPC's standard trailer for a refusal that is worth retrying. See Transient.
inline constexpr const char* kRetryTrailer = "grpc-retry-pushback-ms";

// A method outside the service, which needs no token. It reads no request, and
// answers on the threads that make batches, to show that they are not stuck.
inline constexpr const char* kPingMethod = "/jagfeed.Liveness/Ping";

// Call before using gRPC. Thread-safe and idempotent.
void PrepareProcess();

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);
absl::Status Parse(grpc::ByteBuffer bytes,
                   google::protobuf::MessageLite& message);

}  // namespace jagfeed::wire

#endif  // JAGFEED_PROTO_TRANSPORT_H_
