#ifndef JAGFEED_CORE_BASE_CALLER_H_
#define JAGFEED_CORE_BASE_CALLER_H_

#include <atomic>
#include <chrono>
#include <memory>

#include "absl/status/status.h"

namespace jagfeed {

// Whoever the work on a thread is being done for, such as a call to the server.
// Long loops ask CheckCallerPresent, and so stop soon after nobody is waiting
// for their result. Implementations must be thread-safe.
class Caller {
 public:
  virtual ~Caller() = default;

  // The caller of this thread's work, or null if the work always runs to its
  // end.
  static const std::shared_ptr<Caller>& Current();

  // Once this has returned true, it must always do so: a loop that was cut
  // short relies on a later check to report it.
  virtual bool Gone() const = 0;
  // Tells a caller that was turned away, because another was already doing the
  // same work, that the work has ended and it should ask again.
  virtual void Wake() {}
};

// Gives a caller that has left a moment to come back before its work is thrown
// away. A client whose call was reset by a proxy calls again at once, and so
// does a rank whose epoch has ended. Thread-safe.
class Absence {
 public:
  // Whether `absent`, which never turns false again, was first seen true long
  // enough ago.
  bool Lasts(bool absent) {
    if (!absent) return false;
    Clock::time_point since = kNever;
    return !since_.compare_exchange_strong(since, Clock::now()) &&
           Clock::now() - since > std::chrono::milliseconds(500);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  std::atomic<Clock::time_point> since_ = kNever;
};

// Makes `caller` the current one on this thread, until the scope ends.
class CallerScope {
 public:
  explicit CallerScope(std::shared_ptr<Caller> caller);
  CallerScope(const CallerScope&) = delete;
  CallerScope& operator=(const CallerScope&) = delete;
  ~CallerScope();

 private:
  std::shared_ptr<Caller> outer_;
};

// Returns CANCELLED if the current caller has gone. It takes a few nanoseconds.
absl::Status CheckCallerPresent();

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_CALLER_H_
