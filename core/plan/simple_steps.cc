#include "jagfeed/core/plan/simple_steps.h"

#include <algorithm>
#include <utility>

#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/lengths.h"

namespace jagfeed {
namespace {

class ListedSteps final : public StepSource {
 public:
  explicit ListedSteps(std::deque<Step> steps) : steps_(std::move(steps)) {}

  bool Next(Step& step) override {
    if (steps_.empty()) return false;
    step = std::move(steps_.front());
    steps_.pop_front();
    return true;
  }

 private:
  std::deque<Step> steps_;
};

class Scan final : public StepSource {
 public:
  explicit Scan(std::shared_ptr<const ResolvedView> view)
      : view_(std::move(view)) {}

  bool Next(Step& step) override {
    constexpr int64_t kStepRows = 4 * kBlockRows;
    step.step_rows = std::min(kStepRows, view_->rows() - position_);
    step.row_ids.resize(step.step_rows);
    view_->FindRows(position_, step.row_ids);
    step.end = position_ += step.step_rows;
    return step.step_rows > 0;
  }

 private:
  const std::shared_ptr<const ResolvedView> view_;
  int64_t position_ = 0;
};

}  // namespace

absl::Status CheckBatchRows(int64_t rows) {
  if (rows <= kMaxBatchRows) return absl::OkStatus();
  return InvalidArgument("a batch may have ", kMaxBatchRows, " rows, not ",
                         rows);
}

absl::StatusOr<Step> StepOf(const ResolvedView& view,
                            std::span<const int64_t> positions) {
  const int64_t rows = std::ssize(positions);
  JAGFEED_RETURN_IF_ERROR(CheckBatchRows(rows));
  JAGFEED_RETURN_IF_ERROR(view.CheckPositions(positions));
  Step step = {.row_ids = {positions.begin(), positions.end()},
               .step_rows = rows};
  view.FindRows(step.row_ids);
  JAGFEED_ASSIGN_OR_RETURN(const Lengths lengths, Lengths::Create(view));
  step.step_tokens = lengths.Sum(step.row_ids);
  return step;
}

std::unique_ptr<StepSource> Listed(std::deque<Step> steps) {
  return std::make_unique<ListedSteps>(std::move(steps));
}

std::unique_ptr<StepSource> PlanScan(std::shared_ptr<const ResolvedView> view) {
  return std::make_unique<Scan>(std::move(view));
}

}  // namespace jagfeed
