#include <utility>

#include "jagfeed/core/base/status.h"
#include "jagfeed/core/plan/paging.h"
#include "jagfeed/core/plan/simple_steps.h"
#include "jagfeed/core/view/field_reader.h"
#include "jagfeed/proto/column_pieces.h"
#include "jagfeed/proto/convert_view.h"
#include "jagfeed/proto/transport.h"
#include "jagfeed/server/reading.h"
#include "jagfeed/server/replies.h"

namespace jagfeed::server {
namespace {

// Sends `first`, and then a message that `describe` fills for each block of
// rows.
template <typename Response, typename Describe>
class BlocksReply final : public Reply {
 public:
  BlocksReply(Response first, std::unique_ptr<StepSource> blocks,
              Describe describe)
      : first_(std::move(first)),
        blocks_(std::move(blocks)),
        describe_(std::move(describe)) {}

  absl::StatusOr<bool> Next(int64_t /*bytes*/,
                            grpc::ByteBuffer& message) override {
    Response response = std::exchange(first_, {});
    if (blocks_ != nullptr && blocks_->Next(block_)) {
      describe_(block_.row_ids, response);
    } else if (started_) {
      return false;
    }
    started_ = true;
    message = wire::Serialize(response);
    return true;
  }

 private:
  Response first_;
  const std::unique_ptr<StepSource> blocks_;  // Null to send only `first`.
  const Describe describe_;
  Step block_;
  bool started_ = false;
};

template <typename Response, typename Describe>
OpenedReply ReplyByBlocks(Response first, std::unique_ptr<StepSource> blocks,
                          Describe describe) {
  return std::make_unique<BlocksReply<Response, Describe>>(
      std::move(first), std::move(blocks), std::move(describe));
}

// Makes each of the view's datasets name the very rows that it was resolved to,
// which it takes from the front of `tables`.
void Pin(std::span<const DatasetSpec>& tables, v1::View& view) {
  for (v1::View& part : *view.mutable_parts()) Pin(tables, part);
  if (!view.parts().empty()) return;
  view.set_instance(tables.front().instance);
  view.set_snapshot_rows(tables.front().rows.value_or(0));
  view.set_fingerprint(tables.front().fingerprint.value_or(0));
  tables = tables.subspan(1);
}

class SliceReply final : public Reply {
 public:
  explicit SliceReply(FieldSlice slice)
      : view_(std::make_shared<ResolvedView>(std::move(slice.view))),
        blocks_(WithPaging(view_, PlanScan(view_))),
        varies_(slice.shape.varying_axes() > 0) {
    const Field& field = view_->schema()[0];
    pieces_.Add({field.name, field.dtype, std::move(slice.shape), {}, {}});
  }

  absl::StatusOr<bool> Next(int64_t bytes, grpc::ByteBuffer& message) override {
    if (pieces_.done()) {
      ColumnPiece more = {view_->schema()[0].name, {}, {}, {}, {}};
      if (reader_.done()) {
        if (!blocks_->Next(block_)) return false;
        reader_ = FieldReader(view_->source(0), block_.row_ids);
        if (varies_) more.extents = reader_.extents();
      }
      const FieldReader::Instalment rows = reader_.Next(bytes);
      JAGFEED_ASSIGN_OR_RETURN(values_, Buffer::Allocate(rows.bytes));
      CopyingSink sink(values_.span());
      JAGFEED_RETURN_IF_ERROR(InField(rows.Read(sink), more.field));
      more.values = values_.span();
      pieces_.Add(std::move(more));
    }
    wire::Repeated<v1::Column> one;
    pieces_.Fill(2 * bytes, one);
    v1::SliceResponse response;
    *response.mutable_piece() = std::move(one[0]);
    message = wire::Serialize(response);
    return true;
  }

  int64_t rows() const override { return block_.end; }

 private:
  const std::shared_ptr<const ResolvedView> view_;
  const std::unique_ptr<StepSource> blocks_;
  const bool varies_;
  Step block_;
  FieldReader reader_;
  Buffer values_;
  wire::ColumnSplitter pieces_;  // Holds one column at a time.
};

}  // namespace

OpenedReply OpenReply(Engine& engine, const v1::ShuffleRequest& request) {
  v1::ShuffleResponse first;
  v1::View& view = *first.mutable_view() = request.view();
  *view.add_operations()->mutable_shuffle() = request.shuffle();
  JAGFEED_ASSIGN_OR_RETURN(const Resolved resolved,
                           ResolveView(engine.resolver, view));
  std::span tables(resolved.tables);
  Pin(tables, view);
  // So that the reply fits a message, and later requests are small.
  for (v1::Operation& operation : *view.mutable_operations()) {
    v1::Positions* list = wire::PositionsIn(operation);
    if (list == nullptr || list->values_size() <= wire::kMostInlinePositions) {
      continue;
    }
    JAGFEED_ASSIGN_OR_RETURN(
        const Buffer positions,
        Buffer::Copy(AsBytes(wire::AsSpan(list->values()))));
    list->Clear();
    JAGFEED_ASSIGN_OR_RETURN(
        *list->mutable_digest(),
        engine.resolver.PutPositions("", [&] { return positions; }));
  }
  return ReplyByBlocks(std::move(first),
                       request.omit_order() ? nullptr : PlanScan(resolved.view),
                       [](RowIds rows, v1::ShuffleResponse& response) {
                         wire::Append(rows, *response.mutable_order());
                       });
}

OpenedReply OpenReply(Engine& engine, const v1::SliceRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(FieldSlice slice,
                           ResolveSlice(engine.resolver, request));
  return std::make_unique<SliceReply>(std::move(slice));
}

OpenedReply OpenReply(Engine& engine, const v1::ShapeRequest& request) {
  JAGFEED_ASSIGN_OR_RETURN(const auto view,
                           ResolveField(engine.resolver, request));
  v1::ShapeResponse first;
  wire::Append(view->schema()[0].shape.WithFirstAxis(view->rows()),
               *first.mutable_shape());
  return ReplyByBlocks(std::move(first),
                       request.omit_rows() ? nullptr : PlanScan(view),
                       [view](RowIds rows, v1::ShapeResponse& response) {
                         wire::Append(view->source(0).Sizes(rows),
                                      *response.mutable_row_shapes());
                       });
}

}  // namespace jagfeed::server
