#ifndef JAGFEED_CLIENT_LOADER_H_
#define JAGFEED_CLIENT_LOADER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "jagfeed/client/transport.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/collate/usage.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/plan/plan_stats.h"

namespace jagfeed {

namespace internal {
struct ViewState;
class Prefetcher;
}  // namespace internal

// One rank's batches of a view, pass after pass. A pass is an epoch or, if the
// loader was given `steps`, that many steps, which carry on across epochs.
// Thread-safe.
//
//   JAGFEED_ASSIGN_OR_RETURN(Loader::Pass pass, loader.Begin());
//   while (true) {
//     JAGFEED_ASSIGN_OR_RETURN(std::optional<Batch> batch, pass.Next());
//     if (!batch) break;
//     ...
//   }
class Loader {
  class Progress;

 public:
  // All that it takes to resume. It is the same on every rank.
  struct State {
    Cursor cursor;
    int64_t pass = 0;
    int64_t step = 0;  // Taken in that pass.
  };

  // The batches of one pass. A thread fetches and collates a few ahead, until
  // the pass is destroyed. Only a loader's latest pass moves its cursor.
  class Pass {
   public:
    Pass(Pass&&) noexcept;
    ~Pass();

    // Empty at the end of the pass, and only then: a lost connection is
    // retried from where it broke, and is an error after the timeout.
    absl::StatusOr<std::optional<Batch>> Next();

    // Whether Next would return without waiting.
    bool Ready() const;

   private:
    friend Loader;
    Pass(std::shared_ptr<Progress> progress, uint64_t id,
         std::unique_ptr<internal::Prefetcher> prefetcher);

    std::shared_ptr<Progress> progress_;
    uint64_t id_;
    std::unique_ptr<internal::Prefetcher> prefetcher_;
  };

  // Users call View::Batches.
  static absl::StatusOr<Loader> Create(
      std::shared_ptr<const internal::ViewState> view, const PlanOptions& plan,
      const CollateOptions& collate, int64_t steps);

  // Starts the next pass, or the one that SetEpoch or Resume just chose.
  absl::StatusOr<Pass> Begin();

  // The steps in the whole of the current or coming pass.
  absl::StatusOr<int64_t> Steps() const;
  // Of the whole of the current or coming epoch.
  absl::StatusOr<PlanStats> Stats() const;
  // Of all the batches that have been taken from it.
  Usage usage() const;

  // That of its latest pass, or else of the one to come.
  absl::StatusOr<Route> route() const;

  // The batch that comes next, if any. Moves nothing.
  absl::StatusOr<std::optional<Batch>> Peek() const;

  // Chooses the next pass. Keeps a state that Resume loaded, if it is in that
  // one.
  absl::Status SetEpoch(int64_t epoch);

  // Counts the batches that were taken, not those that were prefetched.
  State state() const;
  // FAILED_PRECONDITION, with the reason, if the cursor is for another order.
  absl::Status Resume(State state);

 private:
  explicit Loader(std::shared_ptr<Progress> progress)
      : progress_(std::move(progress)) {}

  std::shared_ptr<Progress> progress_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_LOADER_H_
