#include "jagfeed/client/dataset.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "jagfeed/client/internal/call.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/column_pieces.h"
#include "jagfeed/proto/transport.h"

namespace jagfeed {
namespace {

absl::Status SendPush(internal::Call& call, v1::PushRequest request,
                      const std::map<std::string, Ragged>& columns) {
  wire::ColumnSplitter splitter;
  size_t bytes = 0;
  for (const auto& [name, column] : columns) {
    splitter.Add({name, column.dtype, column.shape, column.extents,
                  column.values.span()});
    bytes += column.values.size() + AsBytes(column.extents).size();
  }
  // The server keeps a push's first message while the push waits its turn, so a
  // large push begins with one that has no rows.
  constexpr size_t kLargePush = 64 << 10;
  int64_t budget = bytes > kLargePush ? 0 : wire::kMessageBytes;
  for (bool open = true; open; request.Clear(), budget = wire::kMessageBytes) {
    splitter.Fill(budget, *request.mutable_columns());
    JAGFEED_ASSIGN_OR_RETURN(open, call.Send(request, splitter.done()));
  }
  return absl::OkStatus();
}

template <typename Request>
Request About(const Dataset& dataset) {
  Request request;
  request.set_name(dataset.name());
  request.set_instance(dataset.instance());
  return request;
}

}  // namespace

const std::string& Dataset::instance() const { return state().spec.instance(); }

absl::StatusOr<DatasetInfo> Dataset::Describe(absl::Duration timeout) const {
  const absl::Time deadline = absl::Now() + timeout;
  JAGFEED_ASSIGN_OR_RETURN(
      const v1::Dataset dataset, state().DescribeDataset([&] {
        if (absl::Now() < deadline) return state().connection->interrupt()();
        return absl::DeadlineExceededError(
            absl::StrCat("dataset ", Quoted(name()), " is out of reach"));
      }));
  JAGFEED_ASSIGN_OR_RETURN(const Device device,
                           Device::Parse(dataset.device()));
  DatasetInfo info = {dataset.rows(), dataset.sealed(), dataset.stored_bytes(),
                      device};
  info.has_successor = dataset.has_successor();
  if (dataset.has_part()) {
    JAGFEED_ASSIGN_OR_RETURN(info.part, wire::FromProto(dataset.part()));
  }
  return info;
}

absl::StatusOr<int64_t> Dataset::Push(const Row& row) const {
  std::map<std::string, Ragged> columns;
  for (const auto& [name, tensor] : row) {
    columns[name] = {
        tensor.dtype, tensor.shape.WithFirstAxis(1), {}, tensor.buffer};
  }
  JAGFEED_ASSIGN_OR_RETURN(const RowRange rows, Extend(columns));
  return rows.begin;
}

absl::StatusOr<RowRange> Dataset::Extend(
    const std::map<std::string, Ragged>& columns,
    const std::string& push_id) const {
  v1::PushRequest header;
  header.set_dataset(name());
  header.set_instance(instance());
  header.set_push_id(push_id);
  v1::PushResponse response;
  const internal::Connection& connection = *state().connection;
  JAGFEED_RETURN_IF_ERROR(connection.CheckWritable());
  JAGFEED_RETURN_IF_ERROR(
      connection.Retry(connection.interrupt(), [&](const internal::Link& link) {
        internal::Call call(link, "Push", connection.interrupt());
        JAGFEED_RETURN_IF_ERROR(SendPush(call, header, columns));
        return call.ReceiveOnly(response);
      }));
  return RowRange{response.first_row(), response.first_row() + response.rows()};
}

absl::Status Dataset::Seal() const {
  v1::SealDatasetResponse response;
  return state().connection->Change(
      "SealDataset", About<v1::SealDatasetRequest>(*this), response);
}

absl::Status Dataset::Publish() const {
  v1::PublishDatasetResponse response;
  return state().connection->Change(
      "PublishDataset", About<v1::PublishDatasetRequest>(*this), response);
}

absl::Status Dataset::Stage() const {
  auto request = About<v1::PublishDatasetRequest>(*this);
  request.set_stage_only(true);
  v1::PublishDatasetResponse response;
  return state().connection->Change("PublishDataset", request, response);
}

absl::StatusOr<std::optional<Dataset>> Dataset::Successor() const {
  JAGFEED_ASSIGN_OR_RETURN(
      const v1::Dataset dataset,
      state().DescribeDataset(state().connection->interrupt()));
  if (!dataset.has_successor()) return std::nullopt;
  auto successor = std::make_shared<internal::ViewState>(state());
  JAGFEED_RETURN_IF_ERROR(successor->PointAt(dataset.successor()));
  return Dataset(std::move(successor));
}

absl::Status Dataset::Drop() const {
  v1::DropDatasetResponse response;
  const absl::Status status = state().connection->Change(
      "DropDataset", About<v1::DropDatasetRequest>(*this), response);
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::Status Dataset::MoveTo(Device device) const {
  auto request = About<v1::MoveDatasetRequest>(*this);
  request.set_device(device.ToString());
  v1::MoveDatasetResponse response;
  return state().connection->Change("MoveDataset", request, response);
}

absl::Status Dataset::Wait(int64_t rows, absl::Duration timeout) const {
  const absl::Time deadline = absl::Now() + timeout;
  std::string shortfall =
      absl::StrCat("dataset ", Quoted(name()), " is out of reach");
  const Interrupt check = [&] {
    if (absl::Now() < deadline) return state().connection->interrupt()();
    return absl::DeadlineExceededError(
        absl::StrCat(shortfall, " after ", absl::FormatDuration(timeout)));
  };
  for (absl::Duration pause = absl::Milliseconds(1);;
       pause = std::min(2 * pause, internal::kInterruptInterval)) {
    JAGFEED_ASSIGN_OR_RETURN(const v1::Dataset now,
                             state().DescribeDataset(check));
    if (now.rows() >= rows) return absl::OkStatus();
    shortfall = absl::StrCat("dataset ", Quoted(name()), " has ", now.rows(),
                             " of ", rows, " rows");
    if (now.sealed()) return FailedPrecondition(shortfall, ", and is sealed");
    JAGFEED_RETURN_IF_ERROR(check());
    absl::SleepFor(pause);
  }
}

absl::StatusOr<View> Dataset::Snapshot(int64_t rows) const {
  auto pinned = std::make_shared<internal::ViewState>(state());
  pinned->spec.set_snapshot_rows(rows);
  JAGFEED_RETURN_IF_ERROR(pinned->Resolve());
  return View(std::move(pinned));
}

}  // namespace jagfeed
