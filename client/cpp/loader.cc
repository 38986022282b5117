#include "jagfeed/client/loader.h"

#include <mutex>

#include "jagfeed/client/internal/batch_stream.h"
#include "jagfeed/client/internal/prefetcher.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed {

// Where a loader is, shared with its passes. The lock is never held while
// waiting for the server.
class Loader::Progress {
 public:
  enum class Phase : uint8_t {
    kFresh,     // The cursor's epoch comes next, on a new snapshot.
    kResuming,  // The rest of the cursor's epoch comes next.
    kRunning,   // A pass is at the cursor.
    kLeft,      // That pass was abandoned, so the following epoch comes next.
  };

  struct Place {
    Cursor cursor;
    int64_t steps = 0;
    Phase phase = Phase::kFresh;
  };

  Progress(std::shared_ptr<const internal::ViewState> view, v1::Epoch options)
      : view_(std::move(view)), options_(std::move(options)) {}

  const auto& view() const { return view_; }

  Place place() const {
    const std::lock_guard lock(mutex_);
    return place_;
  }

  // Returns the id of the only pass that may move the cursor from now on.
  uint64_t MoveTo(const Place& place) {
    const std::lock_guard lock(mutex_);
    place_ = place;
    return ++pass_;
  }

  void Update(uint64_t pass, auto change) {
    const std::lock_guard lock(mutex_);
    if (pass == pass_ && place_.phase == Phase::kRunning) change(place_);
  }

  // Where the next batch comes from, if no new pass begins while one runs.
  absl::StatusOr<Place> Upcoming(const Place& now) const {
    switch (now.phase) {
      case Phase::kFresh: return PlanStartOf(now.cursor.epoch);
      case Phase::kLeft: return PlanStartOf(now.cursor.epoch + 1);
      default: return now;
    }
  }

  absl::StatusOr<Place> PlanStartOf(int64_t epoch) const {
    v1::Epoch start = options_;
    start.set_number(epoch);
    return Plan(std::move(start));
  }

  absl::StatusOr<Place> Plan(v1::Epoch epoch) const {
    v1::PlanEpochRequest request;
    *request.mutable_epoch() = std::move(epoch);
    v1::PlanEpochResponse response;
    JAGFEED_RETURN_IF_ERROR(view_->Ask("PlanEpoch", request, response));
    return Place{wire::FromProto(response.cursor()), response.steps()};
  }

  v1::Epoch From(const Cursor& cursor) const {
    v1::Epoch epoch = options_;
    *epoch.mutable_cursor() = wire::ToProto(cursor);
    return epoch;
  }

  v1::StreamRowsRequest RowsFrom(const Cursor& cursor) const {
    v1::StreamRowsRequest request;
    *request.mutable_epoch() = From(cursor);
    return request;
  }

 private:
  const std::shared_ptr<const internal::ViewState> view_;
  const v1::Epoch options_;

  mutable std::mutex mutex_;  // Guards the members below.
  Place place_;
  uint64_t pass_ = 0;
};

absl::StatusOr<Loader> Loader::Create(
    std::shared_ptr<const internal::ViewState> view, const PlanOptions& plan,
    const CollateOptions& collate) {
  v1::Epoch options;
  *options.mutable_view() = view->spec;
  *options.mutable_plan() = wire::ToProto(plan);
  *options.mutable_collate() = wire::ToProto(collate);
  Loader loader(std::make_shared<Progress>(std::move(view), options));
  JAGFEED_RETURN_IF_ERROR(loader.SetEpoch(0));
  return loader;
}

absl::StatusOr<Loader::Pass> Loader::Begin() {
  JAGFEED_RETURN_IF_ERROR(internal::CheckNotForked());
  Progress::Place now = progress_->place();
  if (now.phase == Progress::Phase::kRunning)
    now.phase = Progress::Phase::kLeft;
  JAGFEED_ASSIGN_OR_RETURN(Progress::Place start, progress_->Upcoming(now));
  start.phase = Progress::Phase::kRunning;
  return Pass(progress_, progress_->MoveTo(start),
              std::make_unique<internal::Prefetcher>(
                  progress_->view(), progress_->RowsFrom(start.cursor)));
}

absl::StatusOr<int64_t> Loader::Steps() const {
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place place,
                           progress_->Upcoming(progress_->place()));
  return place.steps;
}

absl::StatusOr<std::optional<Batch>> Loader::Peek() const {
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place place,
                           progress_->Upcoming(progress_->place()));
  internal::BatchStream stream(progress_->view(),
                               progress_->RowsFrom(place.cursor),
                               progress_->view()->connection->interrupt());
  JAGFEED_ASSIGN_OR_RETURN(auto next, stream.Next());
  if (!next) return std::nullopt;
  return std::move(next->batch);
}

absl::Status Loader::SetEpoch(int64_t epoch) {
  const Progress::Place now = progress_->place();
  if (now.phase == Progress::Phase::kResuming && now.cursor.epoch == epoch) {
    return absl::OkStatus();
  }
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place start,
                           progress_->PlanStartOf(epoch));
  progress_->MoveTo(start);
  return absl::OkStatus();
}

Cursor Loader::cursor() const { return progress_->place().cursor; }

absl::Status Loader::Resume(const Cursor& cursor) {
  JAGFEED_ASSIGN_OR_RETURN(Progress::Place place,
                           progress_->Plan(progress_->From(cursor)));
  // An epoch that has not begun takes a new snapshot, as it would have done.
  if (cursor.position > 0) place.phase = Progress::Phase::kResuming;
  progress_->MoveTo(place);
  return absl::OkStatus();
}

Loader::Pass::Pass(std::shared_ptr<Progress> progress, uint64_t id,
                   std::unique_ptr<internal::Prefetcher> prefetcher)
    : progress_(std::move(progress)),
      id_(id),
      prefetcher_(std::move(prefetcher)) {}

Loader::Pass::Pass(Pass&&) noexcept = default;

Loader::Pass::~Pass() {
  if (progress_ == nullptr) return;
  if (internal::Forked()) {
    // Its thread does not exist in this process, and could never be joined.
    std::ignore = prefetcher_.release();
    return;
  }
  progress_->Update(id_, [](Progress::Place& place) {
    place.phase = Progress::Phase::kLeft;
  });
}

absl::StatusOr<std::optional<Batch>> Loader::Pass::Next() {
  JAGFEED_RETURN_IF_ERROR(internal::CheckNotForked());
  JAGFEED_ASSIGN_OR_RETURN(auto next, prefetcher_->Take());
  progress_->Update(id_, [&next](Progress::Place& place) {
    place.cursor.position = next ? next->end : 0;
    if (next) return;
    ++place.cursor.epoch;
    place.phase = Progress::Phase::kFresh;
  });
  if (!next) return std::nullopt;
  return std::move(next->batch);
}

bool Loader::Pass::Ready() const {
  return internal::Forked() || prefetcher_->Ready();
}

}  // namespace jagfeed
