#ifndef JAGFEED_CLIENT_INTERNAL_LINK_H_
#define JAGFEED_CLIENT_INTERNAL_LINK_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"
#include "jagfeed/client/client_options.h"
#include "jagfeed/client/internal/mapper.h"
#include "jagfeed/proto/tls_files.h"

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
  // `tls_files` are those of the options, and are used only if the options call
  // for TLS with this name.
  static absl::StatusOr<std::shared_ptr<const Link>> Open(
      const std::string& address, const std::string& name,
      const ClientOptions& options, const wire::TlsFiles& tls_files);

  // One attempt at a unary call.
  absl::Status Ask(const char* method,
                   const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& response,
                   const Interrupt& interrupt) const;

  // Empty if there is none.
  absl::StatusOr<std::string> Token() const;

  // From when a call finds the server out of reach, until the channel is back.
  void MarkLost() const;
  // The same for a server that keeps its connection but sends no data. It
  // counts as lost for a while, whatever the channel says.
  void MarkStuck() const;
  bool lost() const;
  // Whether the channel has failed to connect for so long that a new one should
  // take its place. After a failed lookup of its name, gRPC would wait up to
  // two minutes.
  bool NeedsNewChannel() const;
  // Returns UNAUTHENTICATED if a mistake in TLS is why the server cannot be
  // reached.
  absl::Status DiagnoseTls(const Interrupt& interrupt) const;

  // How long the server may be silent before the SDK asks whether it is there.
  absl::Duration patience() const;
  bool has_replicas() const { return has_replicas_; }
  void set_has_replicas(bool has) const { has_replicas_ = has; }

  // That of the quickest call so far.
  absl::Duration round_trip() const {
    return absl::Microseconds(round_trip_us_.load());
  }

  // Null if the user wants no shared memory.
  Mapper* mapper() const { return options_.shared_memory ? &mapper_ : nullptr; }

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  Link(std::string address, const std::string& name, ClientOptions options,
       const wire::TlsFiles& tls_files);

  std::shared_ptr<grpc::Channel> NewChannel() const;

  const std::string address_;
  const ClientOptions options_;
  const std::string server_name_;  // What its certificate must be for.
  const std::optional<wire::TlsFiles> tls_files_;  // Empty without TLS.
  const std::shared_ptr<grpc::Channel> channel_;
  mutable std::mutex token_mutex_;  // Guards last_token_.
  mutable std::string last_token_;
  mutable std::atomic<Clock::time_point> lost_since_ = kNever;
  mutable std::atomic<Clock::time_point> stuck_until_ =
      Clock::time_point::min();
  mutable std::atomic<bool> has_replicas_ = false;
  mutable std::atomic<int64_t> round_trip_us_ = 1'000'000;
  mutable Mapper mapper_{*this};
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_LINK_H_
