#ifndef JAGFEED_CLIENT_LOADER_H_
#define JAGFEED_CLIENT_LOADER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/plan/cursor.h"
#include "jagfeed/core/plan/plan_options.h"

namespace jagfeed {

namespace internal {
struct ViewState;
class Prefetcher;
}  // namespace internal

// One rank's batches of a view, epoch after epoch. Thread-safe.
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
  // The batches of one epoch. A thread fetches and collates a few ahead, until
  // the pass is destroyed. Only a loader's latest pass moves its cursor.
  class Pass {
   public:
    Pass(Pass&&) noexcept;
    ~Pass();

    // Empty at the end of the epoch, and only then: a lost connection is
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
      const CollateOptions& collate);

  // Starts the next epoch, or the one that SetEpoch or Resume just chose.
  absl::StatusOr<Pass> Begin();

  // The steps in the whole of the current or coming epoch.
  absl::StatusOr<int64_t> Steps() const;
  // The batch that comes next, if any. Moves nothing.
  absl::StatusOr<std::optional<Batch>> Peek() const;

  // Keeps a cursor that Resume loaded, if it is in this epoch.
  absl::Status SetEpoch(int64_t epoch);

  // Counts the batches that were taken, not those that were prefetched.
  Cursor cursor() const;
  // FAILED_PRECONDITION, with the reason, if the cursor is for another order.
  absl::Status Resume(const Cursor& cursor);

 private:
  explicit Loader(std::shared_ptr<Progress> progress)
      : progress_(std::move(progress)) {}

  std::shared_ptr<Progress> progress_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_LOADER_H_
