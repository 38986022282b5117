#include "jagfeed/core/plan/epoch_plan.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

absl::Status CheckOptions(const PlanOptions& options) {
  if (options.batch_size < 1 || options.batch_size > kMaxBatchRows) {
    return InvalidArgument("batch_size must be 1 to ", kMaxBatchRows, ", not ",
                           options.batch_size);
  }
  if (options.world_size < 1 || options.world_size > kMaxWorldSize) {
    return InvalidArgument("world_size must be 1 to ", kMaxWorldSize, ", not ",
                           options.world_size);
  }
  if (options.rank < 0 || options.rank >= options.world_size) {
    return InvalidArgument("rank ", options.rank,
                           " is outside a world_size of ", options.world_size);
  }
  return absl::OkStatus();
}

class OneStep final : public StepSource {
 public:
  explicit OneStep(Step step) : step_(std::move(step)) {}

  bool Next(Step& step) override {
    if (std::exchange(taken_, true)) return false;
    step = std::move(step_);
    return true;
  }

 private:
  Step step_;
  bool taken_ = false;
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

absl::StatusOr<std::unique_ptr<EpochPlan>> EpochPlan::Create(
    std::shared_ptr<const ResolvedView> view, const DataId& data,
    const PlanOptions& options, int64_t epoch) {
  JAGFEED_RETURN_IF_ERROR(CheckOptions(options));
  if (epoch < 0 || epoch == kSaturated) {
    return InvalidArgument("epoch ", epoch, " is out of range");
  }
  return std::unique_ptr<EpochPlan>(
      new EpochPlan(std::move(view), data, options, epoch));
}

EpochPlan::EpochPlan(std::shared_ptr<const ResolvedView> view,
                     const DataId& data, const PlanOptions& options,
                     int64_t epoch)
    : view_(std::move(view)),
      options_(options),
      lengths_(*view_),
      cursor_{.epoch = epoch,
              .data = data,
              .shuffle = options.shuffle,
              .seed = options.seed} {
  // The seed is mixed first, so that seeds and epochs do not trade off.
  if (options.shuffle) {
    permutation_.emplace(view_->rows(), Mix(Mix(options.seed, 0), epoch));
  }
}

int64_t EpochPlan::steps() const {
  const int64_t full = options_.batch_size * options_.world_size;
  return options_.drop_last ? view_->rows() / full
                            : CeilDivide(view_->rows(), full);
}

absl::Status EpochPlan::Seek(const Cursor& cursor) {
  JAGFEED_RETURN_IF_ERROR(CheckSameOrder(cursor, cursor_));
  if (cursor.position < 0 || cursor.position > view_->rows()) {
    return InvalidArgument("the cursor's position ", cursor.position,
                           " is outside an epoch of ", view_->rows(), " rows");
  }
  cursor_.position = cursor.position;
  return absl::OkStatus();
}

int64_t EpochPlan::NextStepRows() const {
  const int64_t ranks = options_.world_size;
  const int64_t full = options_.batch_size * ranks;
  const int64_t left = view_->rows() - cursor_.position;
  if (options_.drop_last) return left < full ? 0 : full;
  if (left <= full) return left;
  // Holds rows back if the last step would otherwise leave a rank empty.
  return left < 2 * ranks ? full : std::min(full, left - ranks);
}

bool EpochPlan::Next(Step& step) {
  step.step_rows = NextStepRows();
  if (step.step_rows == 0) return false;
  const int64_t start = cursor_.position;
  step.end = cursor_.position += step.step_rows;

  // Each rank takes a run of the step. The first `extra` ranks take one more.
  const auto [share, extra] = std::div(step.step_rows, options_.world_size);
  const int64_t rank = options_.rank;
  const int64_t first = start + rank * share + std::min(rank, extra);
  const int64_t count = share + (rank < extra ? 1 : 0);
  step.row_ids.resize(count);
  FindRows(first, step.row_ids);
  step.step_tokens = CountTokens(start, first) + lengths_.Sum(step.row_ids) +
                     CountTokens(first + count, step.end);
  return true;
}

void EpochPlan::FindRows(int64_t first, std::span<int64_t> row_ids) const {
  std::iota(row_ids.begin(), row_ids.end(), first);
  if (permutation_) permutation_->Apply(row_ids);
  view_->FindRows(row_ids);
}

int64_t EpochPlan::CountTokens(int64_t first, int64_t end) const {
  int64_t tokens = 0;
  for (std::vector<int64_t> row_ids; first < end; first += kBlockRows) {
    row_ids.resize(std::min(kBlockRows, end - first));
    FindRows(first, row_ids);
    tokens += lengths_.Sum(row_ids);
  }
  return tokens;
}

absl::Status CheckBatchRows(int64_t rows) {
  if (rows <= kMaxBatchRows) return absl::OkStatus();
  return InvalidArgument("a batch may have ", kMaxBatchRows, " rows, not ",
                         rows);
}

absl::StatusOr<std::unique_ptr<StepSource>> PlanOneStep(
    const ResolvedView& view, std::span<const int64_t> positions) {
  const int64_t rows = std::ssize(positions);
  JAGFEED_RETURN_IF_ERROR(CheckBatchRows(rows));
  JAGFEED_RETURN_IF_ERROR(view.CheckPositions(positions));
  Step step = {.row_ids = {positions.begin(), positions.end()},
               .step_rows = rows};
  view.FindRows(step.row_ids);
  step.step_tokens = Lengths(view).Sum(step.row_ids);
  return std::make_unique<OneStep>(std::move(step));
}

std::unique_ptr<StepSource> PlanScan(std::shared_ptr<const ResolvedView> view) {
  return std::make_unique<Scan>(std::move(view));
}

}  // namespace jagfeed
