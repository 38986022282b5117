#include "jagfeed/client/internal/connection.h"

#include <algorithm>
#include <iostream>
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

constexpr absl::Duration kRefreshInterval = absl::Seconds(1);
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

// Whether the same server is worth asking again.
bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || IsTransient(status);
}

absl::Status Final(absl::Status status) {
  status.SetPayload(kFinal, absl::Cord());
  return status;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Open(
    const std::string& address, ClientOptions options) {
  const TlsOptions tls = options.tls.value_or(TlsOptions());
  JAGFEED_ASSIGN_OR_RETURN(
      wire::TlsFiles files,
      wire::TlsFiles::Read({tls.ca_file, tls.cert_file, tls.key_file}));
  const std::shared_ptr<const Connection> opened(
      new Connection(address, std::move(options), std::move(files)),
      [](const Connection* connection) {
        if (!Forked()) delete connection;
      });
  JAGFEED_RETURN_IF_ERROR(opened->RefreshLinks());
  return opened;
}

Connection::Connection(std::string address, ClientOptions options,
                       wire::TlsFiles tls_files)
    : address_(std::move(address)),
      names_(SplitNames(address_)),
      options_(std::move(options)),
      own_turn_(Hash(AsBytes(RandomId()))),
      tls_files_(std::move(tls_files)) {}

absl::Status Connection::RefreshLinks() const {
  const std::lock_guard refresh_lock(refresh_mutex_);
  const bool renewed =
      options_.tls && tls_files_.Refresh([](const std::string& message) {
        std::cerr << "jagfeed: " << message << '\n';
      });
  std::unique_lock lock(mutex_);
  const auto old = links_;
  lock.unlock();
  std::vector<std::shared_ptr<const Link>> links;
  for (const std::string& name : names_) {
    for (const std::string& address :
         read_only_ ? AddressesOf(name) : std::set{name}) {
      const auto last = std::ranges::find(old, address, &Link::address);
      const bool keep =
          last != old.end() && !renewed && !(*last)->NeedsNewChannel();
      JAGFEED_ASSIGN_OR_RETURN(
          links.emplace_back(),
          keep ? *last : Link::Open(address, name, options_, tls_files_));
      if (last != old.end() && !keep && (*last)->lost())
        links.back()->MarkLost();
    }
  }
  for (const auto& link : links) link->set_has_replicas(links.size() > 1);
  lock.lock();
  links_.swap(links);
  return absl::OkStatus();
}

void Connection::NoteReadOnly() const {
  read_only_ = true;
  RefreshLinks().IgnoreError();  // The links that there are still work.
}

std::vector<std::shared_ptr<const Link>> Connection::Links(Turn turn) const {
  std::unique_lock lock(mutex_);
  if (absl::Now() - refreshed_at_ > kRefreshInterval) {
    refreshed_at_ = absl::Now();
    lock.unlock();
    RefreshLinks().IgnoreError();  // The links that there are may still work.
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
  for (auto next = links.end(); next != links.begin();) {
    if ((*--next)->lost()) std::rotate(next, next + 1, links.end());
  }
  return links;
}

bool Connection::NoteFailure(const Link& link,
                             const absl::Status& status) const {
  if (status.ok() || status.GetPayload(kFinal)) return false;
  if (absl::IsUnavailable(status)) link.MarkLost();
  return MayPass(status) ||
         (replicated() &&
          (absl::IsNotFound(status) || absl::IsDataLoss(status) ||
           absl::IsResourceExhausted(status)));
}

absl::Status Connection::TryEach(Attempt attempt, Turn turn,
                                 bool& may_retry) const {
  absl::Status lost;
  absl::Status lacking;
  may_retry = false;
  for (const auto& link : Links(turn)) {
    if (!turn && !lacking.ok() && link->lost()) break;
    absl::Status status = attempt(*link);
    if (!absl::IsUnavailable(status)) has_answered_ = true;
    if (!NoteFailure(*link, status)) return status;
    (MayPass(status) ? lost : lacking) = status;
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
  absl::Time next_diagnosis = absl::InfinitePast();
  for (std::optional<absl::Time> deadline;;) {
    bool may_retry = false;
    absl::Status status = TryEach(attempt, turn, may_retry);
    if (!may_retry) return Final(std::move(status));
    if (!deadline) deadline = absl::Now() + options_.timeout;
    const bool late = absl::Now() >= *deadline;
    const bool busy = IsTransient(status);
    // Once a server has answered, a mistake in TLS may be a renewal that is
    // under way.
    if (!busy &&
        (has_answered_ ? late && options_.tls : absl::Now() > next_diagnosis)) {
      JAGFEED_RETURN_IF_ERROR(Final(DiagnoseTls(interrupt)));
      next_diagnosis = absl::Now() + kRefreshInterval;
    }
    if (late) {
      return Final(Within(status,
                          busy ? "the jagfeed server had no room at "
                               : "no jagfeed server answered at ",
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

absl::Status Connection::DiagnoseTls(const Interrupt& interrupt) const {
  absl::Status mistake;
  for (const auto& link : Links()) {
    mistake = link->DiagnoseTls(interrupt);
    if (!absl::IsUnauthenticated(mistake)) break;
  }
  return mistake;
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
