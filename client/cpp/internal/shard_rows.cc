#include "jagfeed/client/internal/shard_rows.h"

#include <algorithm>
#include <utility>

#include "jagfeed/client/internal/call.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::internal {
namespace {

constexpr size_t kGroupsAhead = 3;
// A group has this much for each shard, so that a call is worth its cost.
constexpr int64_t kShardBytes = 1 << 20;
constexpr int64_t kMostGroupBytes = 32 << 20;

absl::Status Disagrees() {
  return wire::MalformedReply("a shard's rows are not those that were planned");
}

}  // namespace

ShardRows::ShardRows(const ViewState& view,
                     const v1::StreamRowsRequest& request,
                     wire::RowDecoder& plan, std::function<absl::Status()> wait)
    : view_(view),
      plan_(plan),
      wait_(std::move(wait)),
      turn_(request.has_epoch()
                ? view.connection->TurnOf(request.epoch().plan())
                : Turn()),
      replies_(view.shards.size()) {
  for (const ViewState::Shard& shard : view.shards)
    starts_.push_back(starts_.back() + shard.outline.rows());
  // A join has its fields in the order of its first part.
  v1::Fields& order = *common_.add_operations()->mutable_fields();
  for (const Field& field : view.shards.front().view->schema)
    order.add_names(field.name);
  // The plan has done the operations that choose rows.
  for (const v1::Operation& operation : view.spec.operations()) {
    if (const auto parsed = wire::FromProto(operation);
        !parsed.ok() || !TraitsOf(*parsed).chooses_rows)
      *common_.add_operations() = operation;
  }
  common_.mutable_operations()->MergeFrom(header().slice_operations());
  common_.set_epoch(header().cursor().epoch());
}

v1::StreamRowsRequest ShardRows::RequestTo(size_t shard) const {
  v1::StreamRowsRequest request;
  request.set_version(wire::kRowStreamVersion);
  v1::ShardRequest& rows = *request.mutable_shard() = common_;
  *rows.mutable_part() = view_.shards[shard].view->spec;
  rows.set_first_row_id(starts_[shard]);
  // One server may have several of the parts.
  if (!common_.hold().empty())
    rows.set_hold(absl::StrCat(common_.hold(), "-", shard));
  return request;
}

std::vector<v1::StreamRowsRequest> ShardRows::UseHold(const std::string& id) {
  common_.set_hold(id);
  std::vector<v1::StreamRowsRequest> requests;
  requests.reserve(view_.shards.size());
  for (size_t shard = 0; shard < view_.shards.size(); ++shard)
    requests.push_back(RequestTo(shard));
  return requests;
}

absl::StatusOr<bool> ShardRows::NextStep(Step& step) {
  if (steps_.empty()) {
    while (!planned_all_ && ahead_.size() < kGroupsAhead)
      JAGFEED_RETURN_IF_ERROR(RequestGroup());
    if (ahead_.empty()) return false;
    JAGFEED_RETURN_IF_ERROR(AwaitGroup());
  }
  current_ = std::move(steps_.front());
  steps_.pop_front();
  step = std::move(current_.step);

  for (Reply& reply : replies_) reply.step.row_ids.clear();
  std::vector<size_t> taken(replies_.size());
  for (size_t i = 0; i < step.row_ids.size(); ++i) {
    Reply& reply = replies_[current_.shards[i]];
    const size_t index = taken[current_.shards[i]]++;
    if (index == 0)
      JAGFEED_RETURN_IF_ERROR(reply.rows->NextStep(reply.step).status());
    if (index >= reply.step.row_ids.size() ||
        reply.step.row_ids[index] != step.row_ids[i])
      return Disagrees();
  }
  return true;
}

absl::StatusOr<std::vector<int64_t>> ShardRows::Measure(int field,
                                                        RowIds /*rows*/) {
  bool has_cuts = false;
  for (Reply& reply : replies_) {
    if (reply.step.row_ids.empty()) continue;
    JAGFEED_ASSIGN_OR_RETURN(reply.extents,
                             reply.rows->Measure(field, reply.step.row_ids));
    JAGFEED_ASSIGN_OR_RETURN(reply.cuts,
                             reply.rows->FindCuts(field, reply.step.row_ids));
    has_cuts |= reply.rows->header().codings(field).has_cuts();
  }
  const size_t axes = schema()[field].shape.varying_axes();
  const std::vector<int64_t>& planned = current_.extents[field];
  std::vector<size_t> taken(replies_.size());
  cuts_ = {};
  for (size_t i = 0; i < current_.shards.size(); ++i) {
    const Reply& reply = replies_[current_.shards[i]];
    const size_t index = taken[current_.shards[i]]++;
    for (size_t nth = 0; nth < axes; ++nth) {
      if (reply.extents[index * axes + nth] != planned[i * axes + nth])
        return Disagrees();
    }
    if (!has_cuts) continue;
    for (const int64_t place : reply.cuts.Of(index)) cuts_.Add(place);
    cuts_.EndRow();
  }
  return planned;
}

absl::StatusOr<Cuts> ShardRows::FindCuts(int /*field*/, RowIds /*rows*/) {
  return std::move(cuts_);
}

absl::Status ShardRows::Read(int field, RowIds /*rows*/, ValueSink& sink) {
  const Field& sent = plan_.sent_schema()[field];
  const size_t axes = sent.shape.varying_axes();
  const int64_t cell_bytes = sent.cell_bytes();
  const std::span<const int64_t> extents = current_.extents[field];
  for (size_t i = 0; i < current_.shards.size(); ++i) {
    JAGFEED_RETURN_IF_ERROR(replies_[current_.shards[i]].rows->ReadPart(
        cell_bytes * CellCount(extents.subspan(i * axes, axes)), sink));
  }
  return absl::OkStatus();
}

absl::Status ShardRows::RequestGroup() {
  const int64_t wanted =
      std::min(kShardBytes * std::ssize(replies_), kMostGroupBytes);
  Group group;
  std::vector<v1::ShardRequest> requests(replies_.size());
  std::vector<int64_t> sizes(replies_.size());
  for (int64_t bytes = 0; bytes < wanted;) {
    Planned planned;
    JAGFEED_ASSIGN_OR_RETURN(const bool more, ReadPlanned(planned, bytes));
    planned_all_ = !more;
    if (!more) break;
    for (size_t i = 0; i < planned.shards.size(); ++i) {
      requests[planned.shards[i]].add_row_ids(planned.step.row_ids[i]);
      ++sizes[planned.shards[i]];
    }
    for (const size_t shard : planned.shards) {
      if (sizes[shard] > 0)
        requests[shard].add_step_sizes(std::exchange(sizes[shard], 0));
    }
    group.steps.push_back(std::move(planned));
  }
  if (group.steps.empty()) return absl::OkStatus();

  group.replies.resize(requests.size());
  for (size_t shard = 0; shard < requests.size(); ++shard) {
    if (requests[shard].row_ids().empty()) continue;
    v1::StreamRowsRequest request = RequestTo(shard);
    request.mutable_shard()->mutable_row_ids()->Swap(
        requests[shard].mutable_row_ids());
    request.mutable_shard()->mutable_step_sizes()->Swap(
        requests[shard].mutable_step_sizes());
    const auto fetch =
        std::make_shared<std::packaged_task<absl::StatusOr<Messages>()>>(
            [this, shard, request = std::move(request)] {
              return Fetch(shard, request);
            });
    group.replies[shard] = fetch->get_future();
    fetchers_.Run([fetch] { (*fetch)(); });
  }
  ahead_.push_back(std::move(group));
  return absl::OkStatus();
}

absl::StatusOr<bool> ShardRows::ReadPlanned(Planned& planned, int64_t& bytes) {
  JAGFEED_ASSIGN_OR_RETURN(const bool more, plan_.NextStep(planned.step));
  if (!more) return false;
  const RowIds rows = planned.step.row_ids;
  planned.shards.reserve(rows.size());
  for (const int64_t id : rows) {
    if (id < 0 || id >= starts_.back())
      return wire::MalformedReply("a row is in no shard");
    planned.shards.push_back(LastNotAbove(starts_, id));
  }
  bytes += int64_t{sizeof(Planned)} + 4 * std::ssize(AsBytes(rows));
  for (int field = 0; field < std::ssize(schema()); ++field) {
    JAGFEED_ASSIGN_OR_RETURN(planned.extents.emplace_back(),
                             plan_.Measure(field, rows));
    bytes = SaturatingAdd(
        bytes, ValueBytes(plan_.sent_schema()[field], std::ssize(rows),
                          planned.extents.back()));
  }
  return true;
}

absl::StatusOr<ShardRows::Messages> ShardRows::Fetch(
    size_t shard, const v1::StreamRowsRequest& request) const {
  const Interrupt interrupt = [this] {
    return stopping_ ? absl::CancelledError() : absl::OkStatus();
  };
  Messages messages;
  const auto attempt = [&](const Link& link) -> absl::Status {
    messages.clear();
    JAGFEED_RETURN_IF_ERROR(interrupt());
    Call call(link, "StreamRows", interrupt);
    JAGFEED_RETURN_IF_ERROR(call.Send(request, /*last=*/true).status());
    for (bool more = true; more;) {
      JAGFEED_ASSIGN_OR_RETURN(more, call.Receive(messages.emplace_back()));
      call.ExpectSteadyReplies();
    }
    messages.pop_back();
    return absl::OkStatus();
  };
  JAGFEED_RETURN_IF_ERROR(
      view_.shards[shard].view->Retry(interrupt, attempt, turn_));
  return messages;
}

absl::Status ShardRows::AwaitGroup() {
  Group& group = ahead_.front();
  for (size_t shard = 0; shard < replies_.size(); ++shard) {
    auto& reply = group.replies[shard];
    replies_[shard].rows.reset();
    if (!reply.valid()) continue;
    for (absl::Duration pause;
         reply.wait_for(absl::ToChronoNanoseconds(pause)) !=
         std::future_status::ready;
         pause = kInterruptInterval) {
      JAGFEED_RETURN_IF_ERROR(wait_());
    }
    absl::StatusOr<Messages> messages = reply.get();
    JAGFEED_RETURN_IF_ERROR(failure_ = messages.status());
    auto rows = std::make_unique<wire::RowDecoder>(
        [left = *std::move(messages)](grpc::ByteBuffer& message) mutable {
          if (left.empty()) return false;
          message.Swap(&left.front());
          left.pop_front();
          return true;
        });
    JAGFEED_RETURN_IF_ERROR(rows->ReadHeader());
    if (rows->sent_schema() != plan_.sent_schema()) return Disagrees();
    replies_[shard].rows = std::move(rows);
  }
  steps_ = std::move(group.steps);
  ahead_.pop_front();
  return absl::OkStatus();
}

}  // namespace jagfeed::internal
