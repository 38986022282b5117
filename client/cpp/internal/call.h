#ifndef JAGFEED_CLIENT_INTERNAL_CALL_H_
#define JAGFEED_CLIENT_INTERNAL_CALL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "google/protobuf/message_lite.h"
#include "grpcpp/generic/generic_stub.h"
#include "jagfeed/client/internal/link.h"

namespace jagfeed::internal {

// One attempt at a call of any kind: send the requests, then receive replies.
//
// It blocks like gRPC's synchronous API, and the waiting thread itself reads
// the socket, but every wait can be interrupted. After an error or the end it
// may only be destroyed, which cancels whatever is left. Not thread-safe.
class Call {
 public:
  // `method` is a name in the service, or kPingMethod. The link and `interrupt`
  // must outlive the call.
  Call(const Link& link, const char* method, const Interrupt& interrupt);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // Returns whether more may be sent. If the server has ended the call early,
  // receiving will tell why.
  absl::StatusOr<bool> Send(const google::protobuf::MessageLite& message,
                            bool last);

  // False once the call has ended with OK.
  absl::StatusOr<bool> Receive(grpc::ByteBuffer& message);

  // For a call that has exactly one reply.
  absl::Status ReceiveOnly(google::protobuf::MessageLite& message);

  // From now on the server has no reason to pause, as it may while it plans. If
  // it has replicas and falls silent, the call is UNAVAILABLE.
  void ExpectSteadyReplies() { steady_ = true; }

  // Lets gRPC answer pings, while no operation is in flight.
  void Poll();

 private:
  // Waits for the one operation in flight, and returns whether it succeeded.
  absl::StatusOr<bool> Await();

  // Called after each stretch of silence. Returns UNAVAILABLE if the server is
  // stuck.
  absl::Status CheckNotStuck(absl::Duration silence) const;
  absl::Status Explain(const grpc::Status& status) const;

  const Link& link_;
  const bool is_ping_;
  bool steady_ = false;
  const Interrupt& interrupt_;
  absl::Time next_check_ = absl::Now() + kInterruptInterval;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_CALL_H_
