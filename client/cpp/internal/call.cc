#include "jagfeed/client/internal/call.h"

#include "grpcpp/channel.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/byte_stream.h"
#include "jagfeed/proto/credentials.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::internal {

Call::Call(const Link& link, const char* method, const Interrupt& interrupt)
    : link_(link),
      is_ping_(method == absl::string_view(wire::kPingMethod)),
      interrupt_(interrupt) {
  if (const std::string token = link.Token().value_or(""); !token.empty()) {
    context_.AddMetadata(wire::kTokenHeader,
                         absl::StrCat(wire::kTokenScheme, token));
  }
  // The headers then leave with the first message, and starting needs no wait.
  context_.set_initial_metadata_corked(true);
  stream_ = grpc::GenericStub(link.channel())
                .PrepareCall(
                    &context_,
                    absl::StrCat(is_ping_ ? "" : "/jagfeed.v1.JagfeedService/",
                                 method),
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
  const grpc::ByteBuffer bytes = wire::Serialize(message);
  // gRPC's own refusal could not be told from one that is worth retrying.
  if (bytes.Length() > wire::kMaxMessageBytes)
    return ResourceExhausted("a request may have ", wire::kMaxMessageBytes,
                             " bytes, not ", bytes.Length());
  if (last) {
    stream_->WriteLast(bytes, {}, this);
  } else {
    stream_->Write(bytes, this);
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
  JAGFEED_RETURN_IF_ERROR(Explain(status));
  return false;
}

absl::Status Call::Explain(const grpc::Status& status) const {
  absl::Status failure = wire::FromGrpc(status);
  if (failure.ok()) return failure;
  const auto& trailers = context_.GetServerTrailingMetadata();
  if (trailers.count(wire::kRetryTrailer) > 0) return Transient(failure);
  // This side did not cancel it, so the server did, as it does when it stops.
  if (absl::IsCancelled(failure))
    return absl::UnavailableError(
        absl::StrCat("the server cancelled the call: ", failure.message()));
  // These are what gRPC makes of a stream that was reset, as proxies do to idle
  // ones.
  const bool reset =
      trailers.count(wire::kAnswerTrailer) == 0 &&
      (absl::IsInternal(failure) || absl::IsUnknown(failure) ||
       absl::IsDeadlineExceeded(failure) || absl::IsResourceExhausted(failure));
  return reset ? absl::UnavailableError(failure.message()) : failure;
}

absl::Status Call::CheckNotStuck(absl::Duration silence) const {
  // A server with no replica is given longer, since there is nowhere else to
  // go.
  const absl::Duration patience =
      link_.has_replicas() ? link_.patience() : 4 * link_.patience();
  bool stuck = link_.has_replicas() && steady_ && silence >= 2 * patience;
  if (!stuck) {
    const absl::Time deadline = absl::Now() + patience;
    const Interrupt interrupt = [&] {
      stuck = absl::Now() > deadline;
      return stuck ? absl::CancelledError() : interrupt_();
    };
    Call ping(link_, wire::kPingMethod, interrupt);
    grpc::ByteBuffer reply;
    absl::Status status =
        ping.Send(v1::ReportUsageRequest(), /*last=*/true).status();
    if (status.ok()) status = ping.Receive(reply).status();
    // Any answer will do, and a lost connection ends this call too.
    if (!stuck) return absl::IsCancelled(status) ? status : absl::OkStatus();
  }
  link_.MarkStuck();
  return absl::UnavailableError(
      "the server keeps the connection, but sends no data");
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
  const absl::Time start = absl::Now();
  absl::Time next_ping =
      is_ping_ ? absl::InfiniteFuture() : start + link_.patience();
  void* tag = nullptr;
  bool ok = false;
  for (bool done = false; !done;) {
    done = queue_.AsyncNext(&tag, &ok, absl::ToChronoTime(next_check_)) ==
           grpc::CompletionQueue::GOT_EVENT;
    // By the clock, because a busy call may never wait long for one event.
    if (absl::Now() < next_check_) continue;
    next_check_ = absl::Now() + kInterruptInterval;
    if (interrupted.ok()) interrupted = interrupt_();
    if (interrupted.ok() && !done && absl::Now() > next_ping) {
      interrupted = CheckNotStuck(absl::Now() - start);
      next_ping = absl::Now() + link_.patience();
    }
    // The operation still has to end: it writes to the caller's memory.
    if (!interrupted.ok()) context_.TryCancel();
  }
  JAGFEED_RETURN_IF_ERROR(interrupted);
  return ok;
}

}  // namespace jagfeed::internal
