#ifndef JAGFEED_CLIENT_VIEW_H_
#define JAGFEED_CLIENT_VIEW_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "jagfeed/client/loader.h"
#include "jagfeed/client/rows.h"
#include "jagfeed/core/collate/batch.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/tensor/ragged.h"
#include "jagfeed/core/view/operation.h"

namespace jagfeed {

namespace internal {
struct ViewState;
}  // namespace internal

// Rows on a server, and the verbs that read them. A view is a value: its rows
// are fixed when it is made, it outlasts a server's restart, and making one
// changes nothing for anyone else. Positions count from 0.
class View {
 public:
  explicit View(std::shared_ptr<const internal::ViewState> state)
      : state_(std::move(state)) {}

  // The dataset's.
  const std::string& name() const;
  const Schema& schema() const;
  absl::StatusOr<int64_t> Size() const;

  // Each of these gives a new view, which the server has checked.

  absl::StatusOr<View> Shuffle(uint64_t seed) const;
  // Row i of the result is the row at permutation[i]. Each must come once.
  absl::StatusOr<View> Shuffle(std::span<const int64_t> permutation) const;
  // The same, in any order and with any repeats.
  absl::StatusOr<View> Select(std::span<const int64_t> positions) const;
  absl::StatusOr<View> Range(const Index& rows) const;
  absl::StatusOr<View> Fields(std::vector<std::string> names) const;
  absl::StatusOr<View> Filter(const Expression& condition) const;
  // Replaces or adds fields. Each expression sees the fields as they are here.
  absl::StatusOr<View> Transform(
      std::vector<std::pair<std::string, Expression>> fields) const;

  // Splits rows into pieces of `length`, keeping the short tail. The named
  // fields, by default those whose length varies, are split together, and the
  // others repeated. The pieces' ids count from 0.
  absl::StatusOr<View> Chunk(int64_t length,
                             std::vector<std::string> fields = {}) const;
  // Joins the rows in order, and cuts windows of `length`, keeping the short
  // tail. In a batch, each row within a window is a segment.
  absl::StatusOr<View> Windows(int64_t length, int64_t overlap = 0) const;

  // int64 [rows]: the rows' ids in their dataset, in this view's order.
  absl::StatusOr<Tensor> RowIds() const;
  // [rows, ...row shape], with kVaries where rows differ.
  absl::StatusOr<Shape> ShapeOf(const std::string& field) const;
  // int64 [rows, rank]: each row's shape. No values are read.
  absl::StatusOr<Tensor> Shapes(const std::string& field) const;

  // Slices [rows, ...row shape]. On a varying axis, the subscript applies to
  // each row by its own length. If no axis of the result varies, its shape and
  // values are a dense tensor's. See subscript.h for the other spellings.
  absl::StatusOr<Ragged> Slice(const std::string& field,
                               const Subscript& subscript) const;
  absl::StatusOr<Ragged> Slice(const std::string& field,
                               absl::string_view text) const;

  absl::StatusOr<Row> Get(int64_t position) const;
  Rows ByRow() const;
  absl::StatusOr<Batch> GetBatch(std::span<const int64_t> positions,
                                 const CollateOptions& options = {}) const;

  // Checks the options against the rows now, so errors come before any batch.
  // With `steps`, every pass has just that many.
  absl::StatusOr<Loader> Batches(const PlanOptions& plan,
                                 const CollateOptions& collate = {},
                                 int64_t steps = 0) const;

  // The view as bytes, from which Client::Restore makes it again.
  std::string Save() const;

  // For the SDK itself.
  const internal::ViewState& state() const { return *state_; }

 private:
  absl::StatusOr<View> Apply(const Operation& operation) const;
  absl::StatusOr<View> Reorder(std::span<const int64_t> positions,
                               bool is_permutation) const;

  std::shared_ptr<const internal::ViewState> state_;
};

}  // namespace jagfeed

#endif  // JAGFEED_CLIENT_VIEW_H_
