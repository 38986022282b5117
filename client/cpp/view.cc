#include "jagfeed/client/view.h"

#include "jagfeed/client/internal/batch_stream.h"
#include "jagfeed/client/internal/scan.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/proto/byte_stream.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed {

const std::string& View::name() const { return state_->spec.dataset(); }
const Schema& View::schema() const { return state_->schema; }

absl::StatusOr<int64_t> View::Size() const {
  if (const std::optional<int64_t> rows = state_->rows) return *rows;
  JAGFEED_ASSIGN_OR_RETURN(
      const v1::Dataset dataset,
      state_->DescribeDataset(state_->connection->interrupt()));
  return dataset.rows();
}

absl::StatusOr<View> View::Shuffle(uint64_t seed) const {
  return Apply(ShuffleOp{seed});
}

absl::StatusOr<View> View::Shuffle(std::span<const int64_t> permutation) const {
  return Reorder(permutation, /*is_permutation=*/true);
}

absl::StatusOr<View> View::Select(std::span<const int64_t> positions) const {
  return Reorder(positions, /*is_permutation=*/false);
}

absl::StatusOr<View> View::Range(const Index& rows) const {
  return Apply(RangeOp{rows});
}

absl::StatusOr<View> View::Fields(std::vector<std::string> names) const {
  return Apply(FieldsOp{std::move(names)});
}

absl::StatusOr<View> View::Filter(const Expression& condition) const {
  JAGFEED_RETURN_IF_ERROR(condition.CheckSize());
  return Apply(FilterOp{condition});
}

absl::StatusOr<View> View::Transform(
    std::vector<std::pair<std::string, Expression>> fields) const {
  for (const auto& [name, expression] : fields) {
    JAGFEED_RETURN_IF_ERROR(InField(expression.CheckSize(), name));
  }
  return Apply(TransformOp{std::move(fields)});
}

absl::StatusOr<View> View::Chunk(int64_t length,
                                 std::vector<std::string> fields) const {
  return Apply(ChunkOp{length, std::move(fields)});
}

absl::StatusOr<View> View::Windows(int64_t length, int64_t overlap) const {
  return Apply(WindowsOp{length, overlap});
}

absl::StatusOr<View> View::Reorder(std::span<const int64_t> positions,
                                   bool is_permutation) const {
  JAGFEED_ASSIGN_OR_RETURN(Buffer copy, Buffer::Copy(AsBytes(positions)));
  return Apply(SelectOp{std::move(copy), is_permutation});
}

absl::StatusOr<View> View::Apply(const Operation& operation) const {
  auto state = std::make_shared<internal::ViewState>(*state_);
  v1::Operation& added = *state->spec.add_operations() =
      wire::ToProto(operation);
  if (!state->shards.empty() && TraitsOf(operation).makes_rows) {
    return InvalidArgument(
        "rows on several servers cannot be cut anew; cut each shard before "
        "joining them");
  }
  if (const v1::Positions* list = wire::PositionsIn(added);
      list != nullptr && !list->digest().empty()) {
    state->lists.emplace(list->digest(),
                         std::get<SelectOp>(operation).positions);
  }
  JAGFEED_RETURN_IF_ERROR(state->Resolve());
  return View(std::move(state));
}

absl::StatusOr<Tensor> View::RowIds() const {
  return internal::ScanRowIds(*state_);
}

absl::StatusOr<Shape> View::ShapeOf(const std::string& field) const {
  const absl::StatusOr<int> index = FindField(schema(), field);
  JAGFEED_RETURN_IF_ERROR(InDataset(index.status(), name()));
  JAGFEED_ASSIGN_OR_RETURN(const int64_t rows, Size());
  return schema()[*index].shape.WithFirstAxis(rows);
}

absl::StatusOr<Tensor> View::Shapes(const std::string& field) const {
  return internal::ScanShapes(*state_, field);
}

absl::StatusOr<Ragged> View::Slice(const std::string& field,
                                   const Subscript& subscript) const {
  return internal::ScanSlice(*state_, field, subscript);
}

absl::StatusOr<Ragged> View::Slice(const std::string& field,
                                   absl::string_view text) const {
  JAGFEED_ASSIGN_OR_RETURN(const Subscript subscript, ParseSubscript(text));
  return Slice(field, subscript);
}

absl::StatusOr<Row> View::Get(int64_t position) const {
  JAGFEED_ASSIGN_OR_RETURN(Batch batch, GetBatch({&position, 1}));
  return OnlyRowOf(std::move(batch));
}

Rows View::ByRow() const {
  // The stream packs small batches together, so batches of one are bulk.
  return Rows([view = *this]() -> absl::StatusOr<Rows::Iterator> {
    JAGFEED_ASSIGN_OR_RETURN(Loader loader, view.Batches({.batch_size = 1}));
    JAGFEED_ASSIGN_OR_RETURN(Loader::Pass begun, loader.Begin());
    return [pass = std::make_shared<Loader::Pass>(
                std::move(begun))]() -> absl::StatusOr<std::optional<Row>> {
      JAGFEED_ASSIGN_OR_RETURN(std::optional<Batch> batch, pass->Next());
      if (!batch) return std::nullopt;
      return OnlyRowOf(*std::move(batch));
    };
  });
}

absl::StatusOr<Batch> View::GetBatch(std::span<const int64_t> positions,
                                     const CollateOptions& options) const {
  JAGFEED_RETURN_IF_ERROR(CheckBatchRows(std::ssize(positions)));
  v1::StreamRowsRequest request;
  v1::GetBatchRequest& batch = *request.mutable_batch();
  *batch.mutable_view() = state_->spec;
  wire::Append(positions, *batch.mutable_rows());
  *batch.mutable_collate() = wire::ToProto(options);

  JAGFEED_ASSIGN_OR_RETURN(auto delivery,
                           internal::Delivery::Create(options.device));
  internal::BatchStream stream(
      {state_, std::move(delivery), std::move(request)},
      state_->connection->interrupt());
  JAGFEED_ASSIGN_OR_RETURN(auto only, stream.Next());
  if (!only) return wire::MalformedReply("it has no batch");
  stream.Finish();
  return std::move(only->batch);
}

absl::StatusOr<Loader> View::Batches(const PlanOptions& plan,
                                     const CollateOptions& collate,
                                     int64_t steps) const {
  return Loader::Create(state_, plan, collate, steps);
}

std::string View::Save() const { return state_->Save().SerializeAsString(); }

}  // namespace jagfeed
