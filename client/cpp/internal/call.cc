#include "jagfeed/client/internal/call.h"

#include "grpcpp/channel.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/byte_stream.h"
#include "jagfeed/proto/credentials.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed::internal {

Call::Call(const Link& link, const char* method, const Interrupt& interrupt)
    : interrupt_(interrupt) {
  if (const std::string token = link.Token().value_or(""); !token.empty()) {
    context_.AddMetadata(wire::kTokenHeader,
                         absl::StrCat(wire::kTokenScheme, token));
  }
  // The headers then leave with the first message, and starting needs no wait.
  context_.set_initial_metadata_corked(true);
  stream_ =
      grpc::GenericStub(link.channel())
          .PrepareCall(&context_,
                       absl::StrCat("/jagfeed.v1.JagfeedService/", method),
                       &queue_);
  stream_->StartCall(nullptr);
}

Call::~Call() {
  context_.TryCancel();
  queue_.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) {
  }
}

absl::StatusOr<bool> Call::Send(const google::protobuf::MessageLite& message,
                                bool last) {
  if (last) {
    stream_->WriteLast(wire::Serialize(message), {}, this);
  } else {
    stream_->Write(wire::Serialize(message), this);
  }
  JAGFEED_ASSIGN_OR_RETURN(const bool sent, Await());
  return sent && !last;
}

absl::StatusOr<bool> Call::Receive(grpc::ByteBuffer& message) {
  stream_->Read(&message, this);
  JAGFEED_ASSIGN_OR_RETURN(const bool received, Await());
  if (received) return true;

  grpc::Status status;
  stream_->Finish(&status, this);
  JAGFEED_RETURN_IF_ERROR(Await().status());
  // We did not cancel it, so the server did, as it does when it stops.
  if (status.error_code() == grpc::StatusCode::CANCELLED) {
    return absl::UnavailableError("the server cancelled the call");
  }
  JAGFEED_RETURN_IF_ERROR(wire::FromGrpc(status));
  return false;
}

absl::Status Call::ReceiveOnly(google::protobuf::MessageLite& message) {
  grpc::ByteBuffer reply;
  JAGFEED_ASSIGN_OR_RETURN(const bool received, Receive(reply));
  if (!received) return wire::MalformedReply("it is empty");
  grpc::ByteBuffer extra;
  JAGFEED_ASSIGN_OR_RETURN(const bool more, Receive(extra));
  if (more) return wire::MalformedReply("it has several messages");
  return wire::Parse(reply, message);
}

void Call::Poll() {
  void* tag = nullptr;
  bool ok = false;
  queue_.AsyncNext(&tag, &ok,
                   absl::ToChronoTime(absl::Now() + absl::Milliseconds(1)));
}

absl::StatusOr<bool> Call::Await() {
  absl::Status interrupted;
  void* tag = nullptr;
  bool ok = false;
  for (bool done = false; !done;) {
    done = queue_.AsyncNext(&tag, &ok, absl::ToChronoTime(next_check_)) ==
           grpc::CompletionQueue::GOT_EVENT;
    // By the clock, because a busy call may never wait long for one event.
    if (absl::Now() < next_check_) continue;
    next_check_ = absl::Now() + kInterruptInterval;
    if (interrupted.ok()) interrupted = interrupt_();
    // The operation still has to end: it writes to the caller's memory.
    if (!interrupted.ok()) context_.TryCancel();
  }
  JAGFEED_RETURN_IF_ERROR(interrupted);
  return ok;
}

}  // namespace jagfeed::internal
