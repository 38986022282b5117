#ifndef JAGFEED_CLIENT_INTERNAL_LINK_H_
#define JAGFEED_CLIENT_INTERNAL_LINK_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"
#include "jagfeed/client/client_options.h"
#include "jagfeed/client/internal/mapper.h"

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

// A channel to one server. Thread-safe.
class Link : public std::enable_shared_from_this<Link> {
 public:
  // `name` is what the user gave, which may have resolved to `address`.
  static absl::StatusOr<std::shared_ptr<const Link>> Open(
      const std::string& address, const std::string& name,
      const ClientOptions& options);

  // One attempt at a unary call.
  absl::Status Ask(const char* method,
                   const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& response,
                   const Interrupt& interrupt) const;

  // Empty if there is none.
  absl::StatusOr<std::string> Token() const;

  // From when a call finds the server out of reach, until the channel is back.
  void MarkLost() const { lost_ = true; }
  bool lost() const;

  // That of the quickest call so far.
  absl::Duration round_trip() const {
    return absl::Microseconds(round_trip_us_.load());
  }

  // Null if the user wants no shared memory.
  Mapper* mapper() const { return options_.shared_memory ? &mapper_ : nullptr; }

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

 private:
  Link(std::string address, ClientOptions options,
       std::shared_ptr<grpc::Channel> channel);

  const std::string address_;
  const ClientOptions options_;
  const std::shared_ptr<grpc::Channel> channel_;
  mutable std::mutex token_mutex_;  // Guards last_token_.
  mutable std::string last_token_;
  mutable std::atomic<bool> lost_ = false;
  mutable std::atomic<int64_t> round_trip_us_ = 1'000'000;
  mutable Mapper mapper_{*this};
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_LINK_H_
