#include "jagfeed/proto/transport.h"

#include <cstdlib>
#include <mutex>
#include <tuple>

#include "grpc/grpc.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {

void PrepareProcess() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Never undone. Otherwise the last channel to go shuts gRPC down, which can
    // wait ten seconds for a poller.
    grpc_init();

    // gRPC allocates and frees its read buffers for every message, and at first
    // glibc hands that memory back to the kernel each time, which costs a third
    // of the throughput. Freeing a large block raises its thresholds, as
    // freeing any such array would. Unlike mallopt, that leaves a program's
    // tuning alone.
    constexpr size_t kLargeBlock = size_t{16} << 20;
    void* volatile block = std::malloc(kLargeBlock);
    std::free(block);
  });
}

grpc::Status ToGrpc(const absl::Status& status) {
  // The message travels in a trailer, where a stock client allows 8 KB, and
  // escaping can triple it.
  constexpr size_t kLongest = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kLongest))};
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(
      const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

absl::Status Parse(grpc::ByteBuffer bytes,
                   google::protobuf::MessageLite& message) {
  grpc::ProtoBufferReader reader(&bytes);
  if (reader.status().ok() && message.ParseFromZeroCopyStream(&reader)) {
    return absl::OkStatus();
  }
  return InvalidArgument("the message is not a valid ", message.GetTypeName());
}

}  // namespace jagfeed::wire
