#include "jagfeed/core/base/caller.h"

#include <utility>

namespace jagfeed {
namespace {

thread_local std::shared_ptr<Caller> current;

}  // namespace

const std::shared_ptr<Caller>& Caller::Current() { return current; }

CallerScope::CallerScope(std::shared_ptr<Caller> caller)
    : outer_(std::exchange(current, std::move(caller))) {}

CallerScope::~CallerScope() { current.swap(outer_); }

absl::Status CheckCallerPresent() {
  if (current == nullptr || !current->Gone()) return absl::OkStatus();
  return absl::CancelledError("the caller has gone");
}

}  // namespace jagfeed
