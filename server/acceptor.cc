#include "jagfeed/server/acceptor.h"
#include "spdlog/spdlog.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <deque>
#include <utility>
#include <vector>

namespace jagfeed::server {
namespace {

using Clock = std::chrono::steady_clock;

// Every client speaks first, and at once.
constexpr std::chrono::seconds kPatience{10};
constexpr size_t kMostSilent = 4096;

struct Silent {
  Descriptor socket;
  Clock::time_point expiry;
};

// Takes some of the connections that are waiting. `silent` has the oldest
// first.
void AcceptSome(const Descriptor& listener, std::deque<Silent>& silent,
                Clock::time_point& next_warning) {
  constexpr int kReservedFraction = 8;
  for (int left = 16; left > 0; --left) {
    Descriptor peer(accept4(listener.get(), nullptr, nullptr,
                            SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!peer.valid()) {
      // Without a pause, a lack of descriptors would keep this thread spinning.
      if (errno != EAGAIN)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      return;
    }
    if (!silent.empty() &&
        (silent.size() == kMostSilent || peer.IsInLast(kReservedFraction))) {
      silent.pop_front();
      peer = Descriptor(fcntl(peer.get(), F_DUPFD_CLOEXEC, 0));
    }
    if (peer.valid() && !peer.IsInLast(kReservedFraction)) {
      silent.push_back({std::move(peer), Clock::now() + kPatience});
    } else if (Clock::now() > next_warning) {
      next_warning = Clock::now() + std::chrono::minutes(1);
      spdlog::warn(
          "refusing connections for lack of descriptors; raise `ulimit -n`");
    }
  }
}

}  // namespace

Acceptor::Acceptor(Descriptor listener,
                   std::function<void(Descriptor)> on_ready)
    : listener_(std::move(listener)),
      on_ready_(std::move(on_ready)),
      thread_(&Acceptor::Run, this) {}

Acceptor::~Acceptor() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void Acceptor::Run() const {
  constexpr int kSweepMs = 1000;
  Clock::time_point next_warning = Clock::time_point::min();
  for (std::deque<Silent> silent;;) {
    std::vector<pollfd> watched = {{listener_.get(), POLLIN, 0}};
    for (const Silent& peer : silent)
      watched.push_back({peer.socket.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), kSweepMs);
    if ((watched[0].revents & POLLHUP) != 0) return;

    for (size_t i = 0; i < silent.size(); ++i) {
      if (watched[i + 1].revents != 0) on_ready_(std::move(silent[i].socket));
    }
    const Clock::time_point now = Clock::now();
    std::erase_if(silent, [now](const Silent& peer) {
      return !peer.socket.valid() || peer.expiry < now;
    });
    if (watched[0].revents != 0) AcceptSome(listener_, silent, next_warning);
  }
}

}  // namespace jagfeed::server
