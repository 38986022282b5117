#ifndef JAGFEED_CLIENT_INTERNAL_CONNECTION_H_
#define JAGFEED_CLIENT_INTERNAL_CONNECTION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "jagfeed/client/internal/link.h"
#include "jagfeed/client/internal/meter.h"

namespace jagfeed::internal {

// Must be safe to repeat, on any of the servers.
using Attempt = absl::FunctionRef<absl::Status(const Link&)>;

// A loader's place among those that should spread over the replicas.
using Turn = std::optional<uint64_t>;

// A server or its replicas, and the policy for when one fails. Thread-safe.
class Connection {
 public:
  // `address` may be several, with commas between.
  static absl::StatusOr<std::shared_ptr<const Connection>> Open(
      const std::string& address, ClientOptions options);

  // Runs `attempt` until it is neither UNAVAILABLE nor transient, or the
  // timeout has passed since it first was. It goes on to the next replica after
  // either, or if one lacks the data. With a turn, it also waits for a lost
  // replica when all the others lack it.
  absl::Status Retry(const Interrupt& interrupt, Attempt attempt,
                     Turn turn = {}) const;
  // Whether Retry would go on after this, which was a call's outcome on `link`.
  bool NoteFailure(const Link& link, const absl::Status& status) const;

  // A unary call, with retries.
  absl::Status Ask(const char* method,
                   const google::protobuf::MessageLite& request,
                   google::protobuf::MessageLite& response) const;
  // The same for one that changes data, which replicas refuse.
  absl::Status Change(const char* method,
                      const google::protobuf::MessageLite& request,
                      google::protobuf::MessageLite& response) const;
  absl::Status CheckWritable() const;

  // Whether calls may reach several servers, whose instances may differ.
  bool replicated() const { return read_only_ || names_.size() > 1; }
  // From now on, a name that has several addresses is as many replicas.
  void NoteReadOnly() const;

  // In the order to try them.
  std::vector<std::shared_ptr<const Link>> Links(Turn turn = {}) const;
  // Ranks take turns, and other loaders have the client's own random one.
  Turn TurnOf(const v1::PlanOptions& plan) const {
    return plan.world_size() > 1 ? plan.rank() : own_turn_;
  }

  Meter& meter() const { return meter_; }
  const std::string& address() const { return address_; }
  // The user's, for waits on the user's threads.
  const Interrupt& interrupt() const { return options_.interrupt; }

 private:
  Connection(std::string address, ClientOptions options,
             wire::TlsFiles tls_files);

  // Looks up the replicas and reads the TLS files again, and opens the links
  // that this calls for. Calls in progress keep the links that they have.
  absl::Status RefreshLinks() const;
  // Returns the mistake in TLS, if every server is out of reach for one.
  absl::Status DiagnoseTls(const Interrupt& interrupt) const;
  // Tries each server once, and says whether it is worth waiting for one.
  absl::Status TryEach(Attempt attempt, Turn turn, bool& may_retry) const;

  const std::string address_;
  const std::vector<std::string> names_;
  const ClientOptions options_;
  const uint64_t own_turn_;
  mutable std::atomic<bool> read_only_ = false;

  mutable std::atomic<bool> has_answered_ = false;
  mutable std::mutex refresh_mutex_;  // Guards tls_files_. Taken before mutex_.
  mutable wire::TlsFiles tls_files_;
  mutable std::mutex mutex_;  // Guards these two.
  mutable std::vector<std::shared_ptr<const Link>> links_;
  mutable absl::Time refreshed_at_ = absl::Now();

  mutable Meter meter_{*this};  // Last, so that its thread stops first.
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_CONNECTION_H_
