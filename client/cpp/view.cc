#include "jagfeed/client/view.h"

#include "jagfeed/client/internal/batch_stream.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/epoch_plan.h"
#include "jagfeed/proto/convert.h"

namespace jagfeed {

const std::string& View::name() const { return state_->spec.dataset(); }
const Schema& View::schema() const { return state_->schema; }

absl::StatusOr<int64_t> View::Size() const {
  JAGFEED_ASSIGN_OR_RETURN(const v1::Dataset dataset, state_->Describe());
  return dataset.rows();
}

absl::StatusOr<Row> View::Get(int64_t position) const {
  JAGFEED_ASSIGN_OR_RETURN(Batch batch, GetBatch({&position, 1}));
  Row row;
  for (BatchField& field : batch.fields) {
    field.values.shape = field.values.shape.WithoutFirstAxis();
    row.emplace(field.layout->field.name, std::move(field.values));
  }
  return row;
}

absl::StatusOr<Batch> View::GetBatch(std::span<const int64_t> positions,
                                     const CollateOptions& options) const {
  JAGFEED_RETURN_IF_ERROR(CheckBatchRows(std::ssize(positions)));
  v1::StreamRowsRequest request;
  v1::GetBatchRequest& batch = *request.mutable_batch();
  *batch.mutable_view() = state_->spec;
  wire::Append(positions, *batch.mutable_rows());
  *batch.mutable_collate() = wire::ToProto(options);

  internal::BatchStream stream(state_->connection, std::move(request),
                               state_->connection->interrupt());
  JAGFEED_ASSIGN_OR_RETURN(auto only, stream.Next());
  if (!only) return wire::MalformedReply("it has no batch");
  stream.Finish();
  return std::move(only->batch);
}

absl::StatusOr<Loader> View::Batches(const PlanOptions& plan,
                                     const CollateOptions& collate) const {
  return Loader::Create(state_, plan, collate);
}

}  // namespace jagfeed
