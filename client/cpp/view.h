#ifndef JAGFEED_CLIENT_VIEW_H_
#define JAGFEED_CLIENT_VIEW_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "jagfeed/client/loader.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/tensor/schema.h"
#include "jagfeed/core/tensor/tensor.h"

namespace jagfeed {

namespace internal {
struct ViewState;
}  // namespace internal

// A tensor for each field.
using Row = std::map<std::string, Tensor>;

// Rows on a server, and the verbs that read them.
class View {
 public:
  explicit View(std::shared_ptr<const internal::ViewState> state)
      : state_(std::move(state)) {}

  // The dataset's.
  const std::string& name() const;
  const Schema& schema() const;

  absl::StatusOr<int64_t> Size() const;

  // Positions count from 0.
  absl::StatusOr<Row> Get(int64_t position) const;
  absl::StatusOr<Batch> GetBatch(std::span<const int64_t> positions,
                                 const CollateOptions& options = {}) const;

  // Checks the options against the rows now, so errors come before any batch.
  absl::StatusOr<Loader> Batches(const PlanOptions& plan,
                                 const CollateOptions& collate = {}) const;

 protected:
  const internal::ViewState& state() const { return *state_; }

 private:
  std::shared_ptr<const internal::ViewState> state_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_VIEW_H_
