#ifndef JAGFEED_SERVER_PLANNER_H_
#define JAGFEED_SERVER_PLANNER_H_

#include <atomic>
#include <memory>

#include "absl/status/statusor.h"
#include "jagfeed/core/base/timing.h"
#include "jagfeed/core/base/worker_pool.h"
#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/server/cache.h"
#include "jagfeed/server/resolver.h"
#include "jagfeed/v1/service.pb.h"

namespace jagfeed::server {

struct PlannedEpoch {
  std::shared_ptr<const ResolvedView> view;
  BatchLayout layout;
  Cursor start;
  std::shared_ptr<const EpochPlan> whole;  // From the epoch's beginning.
  std::shared_ptr<const EpochPlan> rest;   // Covers `start`. Often the same.
};

// Plans epochs, once for all their ranks. Thread-safe.
class Planner {
 public:
  // Of every plan that is made.
  static inline Timing timing;

  // The arguments must outlive this.
  Planner(const Resolver& resolver, Cache& cache)
      : resolver_(resolver), cache_(cache) {}

  const Resolver& resolver() const { return resolver_; }

  // On success, no batch of the epoch will fail for a row's size.
  absl::StatusOr<PlannedEpoch> Plan(const v1::Epoch& epoch) const;

  // If `planned` was costly, starts on the epoch after it in the background, so
  // that trainers need not wait between the two.
  void PlanAhead(const v1::Epoch& epoch, const PlannedEpoch& planned) const;

 private:
  absl::StatusOr<Resolved> ResolveView(const v1::Epoch& epoch) const;
  absl::Status CheckFit(v1::View view, Resolved resolved,
                        const BatchLayout& layout, const Rules& rules) const;
  absl::StatusOr<std::shared_ptr<const EpochPlan>> PlanFrom(
      const Resolved& resolved, const Rules& rules, const Cursor& start) const;

  const Resolver& resolver_;
  Cache& cache_;
  mutable std::atomic<int> queued_ = 0;
  mutable WorkerPool background_{1};
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_PLANNER_H_
