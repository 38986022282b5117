#include "jagfeed/server/hand_over.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "jagfeed/core/base/status.h"

namespace jagfeed::server {
namespace {

// For a ticket, and for a connection that has yet to send one.
constexpr std::chrono::seconds kPatience{10};
constexpr size_t kMostWaiting = 1024;

void DropStale(auto& waiting) {
  const auto now = std::chrono::steady_clock::now();
  while (!waiting.empty() &&
         (waiting.size() > kMostWaiting || waiting.front().expiry < now)) {
    waiting.pop_front();
  }
}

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
  JAGFEED_ASSIGN_OR_RETURN(self->listener_, wire::ListenOn(self->socket_));
  if (!path.empty()) chmod(path.c_str(), DEFFILEMODE);
  self->thread_ = std::thread(&HandOver::Serve, self.get());
  return self;
}

HandOver::~HandOver() {
  if (!thread_.joinable()) return;
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

std::string HandOver::FindCopy(const std::string& instance,
                               const std::string& gpu_uuid) const {
  const auto store = catalog_.FindInstance(instance);
  if (!store.ok()) return "";
  const auto mirror = (*store)->snapshot()->mirror.value_or(nullptr);
  return mirror != nullptr && mirror->gpu().uuid() == gpu_uuid ? mirror->id()
                                                               : "";
}

absl::StatusOr<v1::ShareMemoryResponse> HandOver::Issue(
    const v1::Region& region) {
  JAGFEED_ASSIGN_OR_RETURN(const auto store,
                           catalog_.FindInstance(region.instance()));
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
                   Clock::now() + kPatience,
                   {response.proof()},
                   !region.gpu_copy().empty()};
  for (cuda::Segment& segment : segments) {
    response.add_sizes(segment.size);
    ticket.answer.descriptors.push_back(std::move(segment.descriptor));
  }
  const std::lock_guard lock(mutex_);
  tickets_.push_back(std::move(ticket));
  DropStale(tickets_);
  return response;
}

void HandOver::Serve() {
  struct Peer {
    Descriptor socket;
    Clock::time_point expiry;
  };
  constexpr int kSweepMs = 1000;
  for (std::deque<Peer> peers;; DropStale(peers)) {
    std::vector<pollfd> watched = {{listener_.get(), POLLIN, 0}};
    for (const Peer& peer : peers)
      watched.push_back({peer.socket.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), kSweepMs);
    if ((watched[0].revents & POLLHUP) != 0) return;

    for (auto i = std::ssize(peers); i > 0; --i) {
      if (watched[i].revents == 0) continue;
      Answer(peers[i - 1].socket);
      peers.erase(peers.begin() + i - 1);
    }
    if (watched[0].revents != 0) {
      Descriptor accepted(
          accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (accepted.valid()) {
        peers.push_back({std::move(accepted), Clock::now() + kPatience});
      } else {
        std::this_thread::sleep_for(
            std::chrono::milliseconds(10));  // Out of descriptors.
      }
    }
    const std::lock_guard lock(mutex_);
    DropStale(tickets_);
  }
}

void HandOver::Answer(const Descriptor& peer) {
  const absl::StatusOr<wire::Packet> asked =
      wire::Receive(peer, /*most_descriptors=*/0);
  if (!asked.ok()) return;
  const std::lock_guard lock(mutex_);
  DropStale(tickets_);
  const auto ticket =
      std::ranges::find(tickets_, Secret(asked->text), &Ticket::secret);
  if (ticket == tickets_.end()) return;
  // A client that gets no answer falls back by itself.
  if (!ticket->own_user_only || IsOwnUser(peer))
    wire::Send(peer, ticket->answer).IgnoreError();
  tickets_.erase(ticket);
}

}  // namespace jagfeed::server
