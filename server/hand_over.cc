#include "jagfeed/server/hand_over.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>
#include <vector>

#include "jagfeed/core/base/status.h"

namespace jagfeed::server {
namespace {

constexpr std::chrono::seconds kTicketLife{10};

bool IsOwnUser(const Descriptor& peer) {
  ucred user = {};
  socklen_t size = sizeof user;
  return getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &user, &size) == 0 &&
         user.uid == geteuid();
}

}  // namespace

absl::StatusOr<std::unique_ptr<HandOver>> HandOver::Start(
    const Catalog& catalog, const std::string& path) {
  std::unique_ptr<HandOver> self(new HandOver(catalog));
  std::error_code ignored;  // Listening then fails, with the reason.
  if (path.empty()) {
    self->socket_ = "@jagfeed-" + RandomId();
  } else {
    self->socket_ = std::filesystem::absolute(path, ignored).string();
    JAGFEED_ASSIGN_OR_RETURN(self->lock_, LockFile(path + ".lock"));
    if (std::filesystem::is_socket(path, ignored))
      std::filesystem::remove(path, ignored);
  }
  JAGFEED_ASSIGN_OR_RETURN(Descriptor listener, wire::ListenOn(self->socket_));
  if (!path.empty()) chmod(path.c_str(), DEFFILEMODE);
  self->acceptor_.emplace(std::move(listener),
                          std::bind_front(&HandOver::Answer, self.get()));
  return self;
}

std::string HandOver::FindCopy(const std::string& store_id,
                               const std::string& gpu_uuid) const {
  const auto store = catalog_.FindStore(store_id);
  if (!store.ok()) return "";
  const auto mirror = (*store)->snapshot()->mirror.value_or(nullptr);
  return mirror != nullptr && mirror->gpu().uuid() == gpu_uuid ? mirror->id()
                                                               : "";
}

absl::StatusOr<v1::ShareMemoryResponse> HandOver::Issue(
    const v1::Region& region) {
  JAGFEED_ASSIGN_OR_RETURN(const auto store,
                           catalog_.FindStore(region.store_id()));
  const std::shared_ptr<const Snapshot> snapshot = store->snapshot();
  if (region.field() < 0 || region.field() >= std::ssize(snapshot->fields)) {
    return NotFound("the dataset has no field ", region.field());
  }
  // All that is committed, which is never changed or cut off.
  const int64_t bytes =
      snapshot->fields[region.field()].ValueBytes(snapshot->rows);
  std::vector<cuda::Segment> segments;
  if (region.gpu_copy().empty()) {
    JAGFEED_ASSIGN_OR_RETURN(Descriptor file,
                             store->ShareValues(region.field()));
    segments.push_back({std::move(file), bytes});
  } else {
    const auto mirror = snapshot->mirror.value_or(nullptr);
    if (mirror == nullptr || mirror->id() != region.gpu_copy()) {
      return NotFound("the dataset has been moved");
    }
    JAGFEED_ASSIGN_OR_RETURN(segments, mirror->Export(region.field(), bytes));
  }

  v1::ShareMemoryResponse response;
  response.set_ticket(RandomId());
  response.set_proof(RandomId());
  Ticket ticket = {Secret(response.ticket()),
                   Clock::now() + kTicketLife,
                   {response.proof()},
                   !region.gpu_copy().empty()};
  for (cuda::Segment& segment : segments) {
    if (segment.descriptor.IsInLast(16))
      return ResourceExhausted("the server is short of descriptors");
    response.add_sizes(segment.size);
    ticket.answer.descriptors.push_back(std::move(segment.descriptor));
  }
  const std::lock_guard lock(mutex_);
  tickets_.push_back(std::move(ticket));
  return response;
}

void HandOver::DropStaleTickets() {
  const std::lock_guard lock(mutex_);
  while (!tickets_.empty() && tickets_.front().expiry < Clock::now())
    tickets_.pop_front();
}

void HandOver::Answer(const Descriptor& peer) {
  const absl::StatusOr<wire::Packet> asked =
      wire::Receive(peer, /*most_descriptors=*/0);
  if (!asked.ok()) return;
  DropStaleTickets();
  const std::lock_guard lock(mutex_);
  const auto ticket =
      std::ranges::find(tickets_, Secret(asked->text), &Ticket::secret);
  if (ticket == tickets_.end()) return;
  // A client that gets no answer falls back by itself.
  if (!ticket->own_user_only || IsOwnUser(peer))
    wire::Send(peer, ticket->answer).IgnoreError();
  tickets_.erase(ticket);
}

}  // namespace jagfeed::server
