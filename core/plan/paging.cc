#include "jagfeed/core/plan/paging.h"

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "jagfeed/core/base/memory_budget.h"

namespace jagfeed {
namespace {

class PagedSteps final : public StepSource {
 public:
  PagedSteps(std::shared_ptr<const ResolvedView> view,
             std::unique_ptr<StepSource> steps)
      : view_(std::move(view)), steps_(std::move(steps)) {}

  bool Next(Step& step) override {
    constexpr int64_t kBytesAhead = 8 << 20;
    constexpr size_t kStepsAhead = 256;
    while (bytes_ < kBytesAhead && ahead_.size() < kStepsAhead &&
           steps_->Next(step)) {
      int64_t bytes = 0;
      for (int field = 0; field < std::ssize(view_->schema()); ++field)
        bytes += view_->source(field).PageIn(step.row_ids);
      ahead_.emplace_back(std::exchange(step, {}), bytes);
      bytes_ += bytes;
    }
    if (ahead_.empty()) return false;
    step = std::move(ahead_.front().first);
    bytes_ -= ahead_.front().second;
    ahead_.pop_front();
    return true;
  }

 private:
  const std::shared_ptr<const ResolvedView> view_;
  const std::unique_ptr<StepSource> steps_;
  std::deque<std::pair<Step, int64_t>> ahead_;  // With the bytes of each.
  int64_t bytes_ = 0;
};

}  // namespace

bool OutgrowsMemory(const ResolvedView& view) {
  static const int64_t room = UsableMemory() / 5 * 4;
  std::vector<Origin> origins;
  for (int field = 0; field < std::ssize(view.schema()); ++field)
    view.source(field).FindOrigins(origins);
  std::map<std::string, int64_t> datasets;
  for (const Origin& origin : origins)
    datasets[origin.store_id] = origin.dataset_bytes;
  int64_t bytes = 0;
  for (const auto& [store_id, its_bytes] : datasets) bytes += its_bytes;
  return bytes > room;
}

std::unique_ptr<StepSource> WithPaging(std::shared_ptr<const ResolvedView> view,
                                       std::unique_ptr<StepSource> steps) {
  if (!OutgrowsMemory(*view)) return steps;
  return std::make_unique<PagedSteps>(std::move(view), std::move(steps));
}

}  // namespace jagfeed
