#ifndef JAGFEED_SERVER_PLANNER_H_
#define JAGFEED_SERVER_PLANNER_H_

#include <map>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/timing.h"
#include "jagfeed/core/base/worker_pool.h"
#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/core/plan/epoch_spec.h"
#include "jagfeed/core/plan/plan_stats.h"
#include "jagfeed/server/cache.h"
#include "jagfeed/server/resolver.h"

namespace jagfeed::server {

// An epoch whose options suit its rows: none of its batches will fail for a
// row's size.
struct CheckedEpoch {
  Resolved resolved;
  BatchLayout layout;
  Rules rules;
  Cursor start;
};

struct PlannedEpoch {
  std::shared_ptr<const EpochPlan> whole;  // From the epoch's beginning.
  // This covers the epoch's start. It is `whole` again, unless the start is a
  // cursor that lies within one of that plan's steps, as after a change of
  // world size.
  std::shared_ptr<const EpochPlan> rest;
};

// Plans each epoch once for all its ranks, and keeps the plans in the cache. A
// plan is a pure function of the rows and the options, so one that was evicted,
// or is asked of another replica, is simply made again. Any method may return a
// status that IsPending. Thread-safe.
class Planner {
 public:
  // Of every epoch that is planned.
  static inline Timing timing;

  // The arguments must outlive this.
  Planner(const Resolver& resolver, Cache& cache)
      : resolver_(resolver), cache_(cache) {}

  absl::StatusOr<CheckedEpoch> Check(const EpochSpec& epoch) const;
  absl::StatusOr<PlannedEpoch> Plan(const CheckedEpoch& epoch) const;
  // `whole` is the epoch's whole plan.
  absl::StatusOr<PlanStats> Stats(const CheckedEpoch& epoch,
                                  const EpochPlan& whole) const;

  // If the epoch is costly, starts to plan the one after it in the background,
  // so that trainers need not wait between the two. Each stream of the epoch
  // keeps the result, and the work stops soon after the last of them has let go
  // of it.
  std::shared_ptr<const void> PlanAhead(const EpochSpec& epoch,
                                        const CheckedEpoch& checked) const;

 private:
  absl::StatusOr<Resolved> ResolveView(const EpochSpec& epoch) const;
  absl::Status CheckFit(const ViewSpec& view, const CheckedEpoch& epoch) const;

  const Resolver& resolver_;
  Cache& cache_;
  mutable std::mutex mutex_;  // Guards running_.
  // What PlanAhead returned for each epoch that has streams.
  mutable std::map<Digest, std::weak_ptr<const void>> running_;
  mutable WorkerPool background_{1};
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_PLANNER_H_
