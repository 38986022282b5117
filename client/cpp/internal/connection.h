#ifndef JAGFEED_CLIENT_INTERNAL_CONNECTION_H_
#define JAGFEED_CLIENT_INTERNAL_CONNECTION_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"
#include "jagfeed/client/client_options.h"
#include "jagfeed/client/internal/mapper.h"
#include "jagfeed/client/internal/meter.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace jagfeed::internal {

// The longest that any wait goes without asking its Interrupt.
inline constexpr absl::Duration kInterruptInterval = absl::Milliseconds(50);

// Whether this process is a fork of one that had connected. gRPC would hang
// there, so the SDK refuses to run, and leaks what it would have destroyed.
bool Forked();
absl::Status CheckNotForked();

// A channel to a server, and the policy for when it breaks. Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<const Connection>> Open(
      const std::string& address, ClientOptions options);

  // Runs `attempt` until it is anything but UNAVAILABLE, or the timeout has
  // passed since it first was. Attempts must be safe to repeat.
  absl::Status Retry(const Interrupt& interrupt,
                     absl::FunctionRef<absl::Status()> attempt) const;

  // A unary call, with retries.
  absl::Status Ask(const char* method,
                   const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& response) const;
  // And without.
  absl::Status AskOnce(const char* method,
                       const google::protobuf::MessageLite& request,
                       google::protobuf::MessageLite& response,
                       const Interrupt& interrupt) const;

  // Empty if there is none.
  absl::StatusOr<std::string> Token() const;

  Meter& meter() const { return meter_; }

  // That of the quickest call so far.
  absl::Duration round_trip() const {
    return absl::Microseconds(round_trip_us_.load());
  }

  // Null if the user wants no shared memory.
  Mapper* mapper() const { return options_.shared_memory ? &mapper_ : nullptr; }

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  // The user's, for waits on the user's threads.
  const Interrupt& interrupt() const { return options_.interrupt; }

 private:
  Connection(std::string address, ClientOptions options,
             std::shared_ptr<grpc::Channel> channel);

  const std::string address_;
  const ClientOptions options_;
  const std::shared_ptr<grpc::Channel> channel_;
  mutable std::mutex token_mutex_;  // Guards last_token_.
  mutable std::string last_token_;
  mutable std::atomic<int64_t> round_trip_us_ = 1'000'000;
  mutable Mapper mapper_{*this};
  mutable Meter meter_{*this};  // Last, so that its thread stops first.
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_CONNECTION_H_
