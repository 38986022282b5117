#ifndef JAGFEED_CLIENT_INTERNAL_SHARD_ROWS_H_
#define JAGFEED_CLIENT_INTERNAL_SHARD_ROWS_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "grpcpp/support/byte_buffer.h"
#include "jagfeed/client/internal/view_state.h"
#include "jagfeed/core/base/worker_pool.h"
#include "jagfeed/proto/row_stream.h"

namespace jagfeed::internal {

// The rows of a view that spans several servers. The first has planned the
// steps, and this gets each row's values from the shard that has it.
//
// It asks for a group of steps at a time, a few groups ahead, and a pool of
// threads waits for the shards' replies. So all their links are busy at once,
// and values are still copied only once, out of gRPC's buffers. Not
// thread-safe.
class ShardRows final : public wire::RowStream {
 public:
  // `plan` answers `request`, and has its header read. `wait` runs before and
  // during each wait, and may end it. `view` and `plan` must outlive this.
  ShardRows(const ViewState& view, const v1::StreamRowsRequest& request,
            wire::RowDecoder& plan, std::function<absl::Status()> wait);
  ~ShardRows() override { stopping_ = true; }

  // Makes this read the parts that are held under the id, and returns the
  // requests that would open those holds. Call it before reading.
  std::vector<v1::StreamRowsRequest> UseHold(const std::string& id);

  // If a shard's call has failed: its status, unchanged.
  const absl::Status& failure() const { return failure_; }

  const v1::RowsHeader& header() const override { return plan_.header(); }
  const Schema& schema() const override { return plan_.schema(); }
  const Conversion& conversion(int field) const override {
    return plan_.conversion(field);
  }
  absl::StatusOr<bool> NextStep(Step& step) override;
  absl::StatusOr<std::vector<int64_t>> Measure(int field, RowIds rows) override;
  absl::StatusOr<Cuts> FindCuts(int field, RowIds rows) override;
  absl::Status Read(int field, RowIds rows, ValueSink& sink) override;

 private:
  using Messages = std::deque<grpc::ByteBuffer>;

  struct Planned {
    Step step;
    std::vector<size_t> shards;                 // Of each row.
    std::vector<std::vector<int64_t>> extents;  // Of each field.
  };
  struct Group {
    std::deque<Planned> steps;
    std::vector<std::future<absl::StatusOr<Messages>>> replies;  // By shard.
  };
  // A shard's part in the current group.
  struct Reply {
    std::unique_ptr<wire::RowDecoder> rows;
    Step step;  // Its part of the current step.
    // Of the current field.
    std::vector<int64_t> extents;
    Cuts cuts;
  };

  // A request for none of the shard's rows yet.
  v1::StreamRowsRequest RequestTo(size_t shard) const;
  absl::Status RequestGroup();
  // Adds to `bytes` about what the step's rows take up.
  absl::StatusOr<bool> ReadPlanned(Planned& planned, int64_t& bytes);
  absl::StatusOr<Messages> Fetch(size_t shard,
                                 const v1::StreamRowsRequest& request) const;
  absl::Status AwaitGroup();

  const ViewState& view_;
  wire::RowDecoder& plan_;
  const Interrupt wait_;
  const Turn turn_;
  v1::ShardRequest common_;
  std::vector<int64_t> starts_ = {0};  // Then where each shard's ids end.
  bool planned_all_ = false;
  absl::Status failure_;

  std::deque<Planned> steps_;  // The rest of the current group.
  std::vector<Reply> replies_;
  Planned current_;
  Cuts cuts_;

  std::atomic<bool> stopping_ = false;
  std::deque<Group> ahead_;
  WorkerPool fetchers_{32};  // Last, because destroying it waits for its tasks.
};

}  // namespace jagfeed::internal

#endif  // JAGFEED_CLIENT_INTERNAL_SHARD_ROWS_H_
