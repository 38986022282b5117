#include "jagfeed/client/loader.h"

#include <algorithm>
#include <mutex>
#include <tuple>

#include "jagfeed/client/internal/batch_stream.h"
#include "jagfeed/client/internal/prefetcher.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/base/timing.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed {

// Where a loader is, shared with its passes. The lock is never held while
// waiting for the server.
class Loader::Progress {
 public:
  enum class Phase : uint8_t {
    kFresh,    // The state's pass comes next, and has no snapshot yet.
    kSettled,  // The rest of the state's pass comes next.
    kRunning,  // That pass is giving batches.
    kLeft,     // It was abandoned, so the one after it comes next.
  };

  struct Place {
    State state;
    int64_t epoch_steps = 0;  // Not yet known at the start of a fresh pass.
    Phase phase = Phase::kFresh;
  };

  Progress(std::shared_ptr<const internal::ViewState> view,
           std::shared_ptr<internal::Delivery> delivery, v1::Epoch options,
           int64_t steps)
      : view_(std::move(view)),
        delivery_(std::move(delivery)),
        options_(std::move(options)),
        steps_(steps) {}

  const Interrupt& interrupt() const { return view_->connection->interrupt(); }
  const internal::Delivery& delivery() const { return *delivery_; }
  // Of every pass, or 0 if a pass is an epoch.
  int64_t steps() const { return steps_; }

  Place place() const {
    const std::lock_guard lock(mutex_);
    return place_;
  }

  // Returns the id of the only pass that may move the cursor from now on.
  uint64_t MoveTo(const Place& place) {
    const std::lock_guard lock(mutex_);
    place_ = place;
    return ++owner_;
  }

  void Update(uint64_t pass_id, auto change) {
    const std::lock_guard lock(mutex_);
    if (pass_id == owner_ && place_.phase != Phase::kFresh) change(place_);
  }

  void Count(const Usage& usage) {
    view_->connection->meter().Count(usage);
    const std::lock_guard lock(mutex_);
    usage_ += usage;
  }

  Usage usage() const {
    const std::lock_guard lock(mutex_);
    return usage_;
  }

  // Moves on to the start of the next pass.
  void Advance(Place& place) const {
    State& state = place.state;
    if (steps_ == 0) {
      ++state.cursor.epoch;
      state.cursor.position = 0;
    }
    ++state.pass;
    state.step = 0;
    place.phase = Phase::kFresh;
  }

  // Where the next batch comes from, unless a new pass begins while one runs.
  absl::StatusOr<Place> Upcoming(Place place) const {
    if (place.phase == Phase::kLeft) Advance(place);
    const Cursor& cursor = place.state.cursor;
    if (place.phase != Phase::kFresh || cursor.position > 0) return place;
    return Seek(cursor.epoch, 0, place.state.pass);
  }

  // The start of pass `pass`, which is `skipped` steps into `epoch`.
  absl::StatusOr<Place> Seek(int64_t epoch, int64_t skipped,
                             int64_t pass) const {
    v1::PlanEpochRequest request;
    *request.mutable_epoch() = options_;
    for (;; ++epoch) {
      request.mutable_epoch()->set_number(epoch);
      request.set_skip_steps(skipped);
      JAGFEED_ASSIGN_OR_RETURN(const v1::PlanEpochResponse plan, Ask(request));
      if (steps_ > 0 && plan.steps() == 0) return internal::NoStepsToRepeat();
      if (skipped == 0 || skipped < plan.steps()) {
        return Place{{wire::FromProto(plan.cursor()), pass}, plan.steps()};
      }
      skipped -= plan.steps();
    }
  }

  // Checks the options, and gives the start of the first pass. This makes no
  // plan, because a job that goes on to resume would never use it.
  absl::StatusOr<Place> First() const {
    v1::PlanEpochRequest request;
    *request.mutable_epoch() = options_;
    request.set_check_only(true);
    JAGFEED_ASSIGN_OR_RETURN(const v1::PlanEpochResponse checked, Ask(request));
    if (steps_ > 0 && checked.steps() == 0) return internal::NoStepsToRepeat();
    return Place{{wire::FromProto(checked.cursor())}};
  }

  absl::StatusOr<v1::PlanEpochResponse> Plan(const Cursor& cursor,
                                             bool with_stats = false) const {
    v1::PlanEpochRequest request;
    *request.mutable_epoch() = EpochFrom(cursor);
    request.set_with_stats(with_stats);
    // An epoch that has not begun is planned when it does, from a new snapshot.
    request.set_check_only(!with_stats && cursor.position == 0);
    return Ask(request);
  }

  // For a BatchStream of the rest of the pass.
  internal::Order OrderFrom(const State& state) const {
    internal::Order order = {view_, delivery_, {}};
    *order.request.mutable_epoch() = EpochFrom(state.cursor);
    if (steps_ > 0) order.steps = std::max<int64_t>(steps_ - state.step, 0);
    return order;
  }

 private:
  v1::Epoch EpochFrom(const Cursor& cursor) const {
    v1::Epoch epoch = options_;
    *epoch.mutable_cursor() = wire::ToProto(cursor);
    return epoch;
  }

  absl::StatusOr<v1::PlanEpochResponse> Ask(
      const v1::PlanEpochRequest& request) const {
    v1::PlanEpochResponse response;
    JAGFEED_RETURN_IF_ERROR(
        view_->Ask("PlanEpoch", request, response,
                   view_->connection->TurnOf(options_.plan())));
    return response;
  }

  const std::shared_ptr<const internal::ViewState> view_;
  const std::shared_ptr<internal::Delivery> delivery_;
  const v1::Epoch options_;
  const int64_t steps_;

  mutable std::mutex mutex_;  // Guards the members below.
  Place place_;
  uint64_t owner_ = 0;
  Usage usage_;
};

absl::StatusOr<Loader> Loader::Create(
    std::shared_ptr<const internal::ViewState> view, const PlanOptions& plan,
    const CollateOptions& collate, int64_t steps) {
  if (steps < 0) return InvalidArgument("steps is negative: ", steps);
  v1::Epoch options;
  *options.mutable_view() = view->spec;
  if (!view->rows && !view->spec.has_fingerprint()) {
    // Each epoch reads a dataset as it then is. A sealed one changes only if
    // another folder is restored in its place, and a job must not go on with
    // that one's rows unawares.
    JAGFEED_ASSIGN_OR_RETURN(
        const v1::Dataset dataset,
        view->DescribeDataset(view->connection->interrupt()));
    if (dataset.sealed())
      options.mutable_view()->set_fingerprint(dataset.fingerprint());
  }
  *options.mutable_plan() = wire::ToProto(plan);
  *options.mutable_collate() = wire::ToProto(collate);
  JAGFEED_ASSIGN_OR_RETURN(auto delivery,
                           internal::Delivery::Create(collate.device));
  auto progress = std::make_shared<Progress>(
      std::move(view), std::move(delivery), options, steps);
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place start, progress->First());
  progress->MoveTo(start);
  return Loader(std::move(progress));
}

absl::StatusOr<Loader::Pass> Loader::Begin() {
  JAGFEED_RETURN_IF_ERROR(internal::CheckNotForked());
  Progress::Place now = progress_->place();
  if (now.phase == Progress::Phase::kRunning) progress_->Advance(now);
  Timing planning;
  JAGFEED_ASSIGN_OR_RETURN(Progress::Place start, planning.Measure([&] {
    return progress_->Upcoming(now);
  }));
  progress_->Count({.wait_seconds = planning.seconds()});
  // It counts as begun only once a batch is asked for, because frameworks make
  // iterators just to see that they can.
  start.phase = Progress::Phase::kSettled;
  return Pass(progress_, progress_->MoveTo(start),
              std::make_unique<internal::Prefetcher>(
                  progress_->OrderFrom(start.state)));
}

absl::StatusOr<int64_t> Loader::Steps() const {
  if (progress_->steps() > 0) return progress_->steps();
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place place,
                           progress_->Upcoming(progress_->place()));
  return place.epoch_steps;
}

absl::StatusOr<PlanStats> Loader::Stats() const {
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place place,
                           progress_->Upcoming(progress_->place()));
  JAGFEED_ASSIGN_OR_RETURN(
      const v1::PlanEpochResponse plan,
      progress_->Plan(place.state.cursor, /*with_stats=*/true));
  return wire::FromProto(plan.stats());
}

absl::StatusOr<Route> Loader::route() const {
  if (const auto latest = progress_->delivery().route()) return *latest;
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place place,
                           progress_->Upcoming(progress_->place()));
  return internal::BatchStream(progress_->OrderFrom(place.state),
                               progress_->interrupt())
      .route();
}

absl::StatusOr<std::optional<Batch>> Loader::Peek() const {
  JAGFEED_ASSIGN_OR_RETURN(const Progress::Place place,
                           progress_->Upcoming(progress_->place()));
  internal::BatchStream stream(progress_->OrderFrom(place.state),
                               progress_->interrupt());
  JAGFEED_ASSIGN_OR_RETURN(auto next, stream.Next());
  if (!next) return std::nullopt;
  return std::move(next->batch);
}

absl::Status Loader::SetEpoch(int64_t epoch) {
  using enum Progress::Phase;
  Progress::Place place = progress_->place();
  const int64_t steps = progress_->steps();
  if (epoch < 0) return InvalidArgument("epoch ", epoch, " is out of range");
  if (epoch == place.state.pass &&
      (place.phase == kFresh || place.phase == kSettled)) {
    return absl::OkStatus();
  }
  if (steps == 0) {
    JAGFEED_ASSIGN_OR_RETURN(place, progress_->Seek(epoch, 0, epoch));
  } else if (epoch - 1 == place.state.pass && place.state.step > 0) {
    // Carries on, whatever the world size was for the passes before.
    progress_->Advance(place);
  } else {
    JAGFEED_ASSIGN_OR_RETURN(
        place, progress_->Seek(0, SaturatingMultiply(epoch, steps), epoch));
  }
  progress_->MoveTo(place);
  return absl::OkStatus();
}

Usage Loader::usage() const { return progress_->usage(); }

Loader::State Loader::state() const { return progress_->place().state; }

absl::Status Loader::Resume(State state) {
  if (progress_->steps() == 0) state.pass = state.cursor.epoch;
  // It was saved with longer passes than these.
  if (progress_->steps() > 0 && state.step > progress_->steps()) state.step = 0;
  if (state.pass < 0 || state.pass == kSaturated || state.step < 0) {
    return InvalidArgument("step ", state.step, " of pass ", state.pass,
                           " is out of range");
  }
  JAGFEED_ASSIGN_OR_RETURN(const v1::PlanEpochResponse plan,
                           progress_->Plan(state.cursor));
  // An epoch that has not begun takes a new snapshot, as it would have done.
  const bool begun = state.cursor.position > 0;
  const int64_t steps = SaturatingAdd(state.step, plan.steps_left());
  progress_->MoveTo(
      {std::move(state), steps,
       begun ? Progress::Phase::kSettled : Progress::Phase::kFresh});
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
    if (place.phase == Progress::Phase::kRunning)
      place.phase = Progress::Phase::kLeft;
  });
}

absl::StatusOr<std::optional<Batch>> Loader::Pass::Next() {
  JAGFEED_RETURN_IF_ERROR(internal::CheckNotForked());
  JAGFEED_ASSIGN_OR_RETURN(auto next, prefetcher_->Take());
  progress_->Update(id_, [&](Progress::Place& place) {
    if (!next) return progress_->Advance(place);
    Cursor& cursor = place.state.cursor;
    if (cursor.epoch != next->epoch->epoch) cursor = *next->epoch;
    cursor.position = next->end;
    ++place.state.step;
    place.phase = Progress::Phase::kRunning;
  });
  if (!next) return std::nullopt;
  progress_->Count(next->usage);
  return std::move(next->batch);
}

bool Loader::Pass::Ready() const {
  return internal::Forked() || prefetcher_->Ready();
}

}  // namespace jagfeed
