#include "jagfeed/client/internal/connection.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "grpcpp/channel.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/address.h"

namespace jagfeed::internal {
namespace {

constexpr absl::Duration kResolveInterval = absl::Seconds(2);
// Marks a status that has had its retries, for a call that is made within
// another.
constexpr const char* kFinal = "jagfeed/final";

std::vector<std::string> SplitNames(const std::string& address) {
  std::vector<std::string> names = absl::StrSplit(address, ',');
  for (std::string& name : names) absl::StripAsciiWhitespace(&name);
  return names;
}

// Sorted, so that all ranks agree. gRPC follows a name that has only one.
std::set<std::string> AddressesOf(const std::string& name) {
  std::set<std::string> addresses;
  for (const wire::Address& address :
       wire::Address::Resolve(name).value_or(std::vector<wire::Address>()))
    addresses.insert(address.ToString());
  return addresses.size() > 1 ? addresses : std::set{name};
}

absl::Status Final(absl::Status status) {
  status.SetPayload(kFinal, absl::Cord());
  return status;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Open(
    const std::string& address, ClientOptions options) {
  const std::shared_ptr<const Connection> opened(
      new Connection(address, std::move(options)),
      [](const Connection* connection) {
        if (!Forked()) delete connection;
      });
  JAGFEED_RETURN_IF_ERROR(opened->Resolve());
  return opened;
}

Connection::Connection(std::string address, ClientOptions options)
    : address_(std::move(address)),
      names_(SplitNames(address_)),
      options_(std::move(options)),
      own_turn_(Hash(AsBytes(RandomId()))) {}

absl::Status Connection::Resolve() const {
  std::unique_lock lock(mutex_);
  const auto old = links_;
  lock.unlock();
  std::vector<std::shared_ptr<const Link>> links;
  for (const std::string& name : names_) {
    for (const std::string& address :
         read_only_ ? AddressesOf(name) : std::set{name}) {
      const auto kept = std::ranges::find(old, address, &Link::address);
      JAGFEED_ASSIGN_OR_RETURN(
          links.emplace_back(),
          kept != old.end() ? *kept : Link::Open(address, name, options_));
    }
  }
  lock.lock();
  links_.swap(links);
  return absl::OkStatus();
}

std::vector<std::shared_ptr<const Link>> Connection::Links(Turn turn) const {
  std::unique_lock lock(mutex_);
  if (read_only_ && absl::Now() - resolved_at_ > kResolveInterval) {
    resolved_at_ = absl::Now();
    lock.unlock();
    Resolve().IgnoreError();  // The links that there are may still work.
    lock.lock();
  }
  auto links = links_;
  lock.unlock();
  if (links.size() == 1) return links;
  // A lost replica's ranks spread over all the others.
  uint64_t place = turn.value_or(own_turn_);
  for (auto next = links.begin(); next != links.end(); ++next) {
    const uint64_t left = links.end() - next;
    std::iter_swap(next, next + static_cast<int64_t>(place % left));
    place /= left;
  }
  std::ranges::stable_partition(links,
                                [](const auto& link) { return !link->lost(); });
  return links;
}

bool Connection::NoteFailure(const Link& link,
                             const absl::Status& status) const {
  if (status.ok() || status.GetPayload(kFinal)) return false;
  if (absl::IsUnavailable(status)) link.MarkLost();
  return absl::IsUnavailable(status) ||
         (replicated() &&
          (absl::IsNotFound(status) || absl::IsDataLoss(status)));
}

absl::Status Connection::TryEach(Attempt attempt, Turn turn,
                                 bool& may_retry) const {
  absl::Status lost;
  absl::Status lacking;
  may_retry = false;
  for (const auto& link : Links(turn)) {
    if (!turn && !lacking.ok() && link->lost()) break;
    absl::Status status = attempt(*link);
    if (!NoteFailure(*link, status)) return status;
    (absl::IsUnavailable(status) ? lost : lacking) = status;
  }
  may_retry = !lost.ok() && (turn || lacking.ok());
  if (!may_retry) return lacking;
  return lacking.ok() ? lost
                      : Within(lost, "one replica said ",
                               Quoted(std::string(lacking.message())));
}

absl::Status Connection::Retry(const Interrupt& interrupt, Attempt attempt,
                               Turn turn) const {
  JAGFEED_RETURN_IF_ERROR(CheckNotForked());
  for (std::optional<absl::Time> deadline;;) {
    bool may_retry = false;
    absl::Status status = TryEach(attempt, turn, may_retry);
    if (!may_retry) return Final(std::move(status));
    if (!deadline) deadline = absl::Now() + options_.timeout;
    if (absl::Now() >= *deadline) {
      return Final(Within(status, "no jagfeed server answered at ",
                          Quoted(address_), " within ",
                          absl::FormatDuration(options_.timeout)));
    }
    // Unlike a sleep, this drives the channels' reconnection.
    const absl::Time pause_end = absl::Now() + kInterruptInterval;
    Links(turn).back()->channel()->WaitForConnected(
        absl::ToChronoTime(pause_end));
    absl::SleepFor(pause_end - absl::Now());
    JAGFEED_RETURN_IF_ERROR(interrupt());
  }
}

absl::Status Connection::Ask(const char* method,
                             const google::protobuf::MessageLite& request,
                             google::protobuf::MessageLite& response) const {
  return Retry(interrupt(), [&](const Link& link) {
    return link.Ask(method, request, response, interrupt());
  });
}

absl::Status Connection::Change(const char* method,
                                const google::protobuf::MessageLite& request,
                                google::protobuf::MessageLite& response) const {
  JAGFEED_RETURN_IF_ERROR(CheckWritable());
  return Ask(method, request, response);
}

absl::Status Connection::CheckWritable() const {
  if (!replicated()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "replicas are read-only; to change data, connect to one server that is "
      "not");
}

}  // namespace jagfeed::internal
