#include "jagfeed/client/internal/scan.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "jagfeed/client/internal/rows_call.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/convert.h"
#include "jagfeed/proto/convert_view.h"

namespace jagfeed::internal {
namespace {

using wire::RowStream;

// Makes the call, and returns read(its rows).
template <typename Result>
absl::StatusOr<Result> Scan(
    const ViewState& view, const v1::StreamRowsRequest& request, int fields,
    absl::FunctionRef<absl::StatusOr<Result>(RowStream&)> read) {
  absl::StatusOr<Result> result;
  const Interrupt& interrupt = view.connection->interrupt();
  Transport best = Transport::kSharedMemory;
  const auto attempt = [&](const Link& link) {
    RowsCall call(link, interrupt);
    JAGFEED_RETURN_IF_ERROR(call.Explain(call.Start(view, request, best)));
    if (call.rows().header().fields_size() != fields) {
      return wire::MalformedReply("it has the wrong number of fields");
    }
    result = read(call.rows());
    return call.Explain(result.status());
  };
  JAGFEED_RETURN_IF_ERROR(
      WithServersErrors(best, [&] { return view.Retry(interrupt, attempt); }));
  return result;
}

// Calls visit(position, row ids) for each step. They cover the header's rows.
absl::Status ForEachStep(
    RowStream& rows, absl::FunctionRef<absl::Status(int64_t, RowIds)> visit) {
  Step step;
  for (int64_t position = 0;; position += std::ssize(step.row_ids)) {
    JAGFEED_ASSIGN_OR_RETURN(const bool more, rows.NextStep(step));
    const int64_t left = rows.header().rows() - position;
    if (more ? std::ssize(step.row_ids) > left : left != 0) {
      return wire::MalformedReply("it has the wrong number of rows");
    }
    if (!more) return absl::OkStatus();
    JAGFEED_RETURN_IF_ERROR(visit(position, step.row_ids));
  }
}

absl::StatusOr<Tensor> ReadRowIds(RowStream& rows) {
  JAGFEED_ASSIGN_OR_RETURN(
      Tensor ids, Tensor::Allocate(DType::kInt64, {rows.header().rows()}));
  JAGFEED_RETURN_IF_ERROR(ForEachStep(rows, [&](int64_t position, RowIds step) {
    std::ranges::copy(step, ids.elements<int64_t>().begin() + position);
    return absl::OkStatus();
  }));
  return ids;
}

absl::StatusOr<Tensor> ReadShapes(RowStream& rows) {
  const Shape& shape = rows.schema()[0].shape;
  JAGFEED_ASSIGN_OR_RETURN(
      Tensor shapes,
      Tensor::Allocate(DType::kInt64, {rows.header().rows(), shape.rank()}));
  JAGFEED_RETURN_IF_ERROR(ForEachStep(rows, [&](int64_t position, RowIds step) {
    JAGFEED_ASSIGN_OR_RETURN(const auto extents, rows.Measure(0, step));
    shape.Expand(extents,
                 shapes.elements<int64_t>().subspan(
                     position * shape.rank(), step.size() * shape.rank()));
    return absl::OkStatus();
  }));
  return shapes;
}

absl::StatusOr<Ragged> ReadSlice(RowStream& rows) {
  const v1::RowsHeader& header = rows.header();
  JAGFEED_ASSIGN_OR_RETURN(
      const Tensor flat,
      Tensor::Allocate(rows.schema()[0].dtype, {header.slice_elements()}));
  Ragged slice = {
      flat.dtype, Shape(wire::AsSpan(header.slice_shape())), {}, flat.buffer};
  const bool varies = slice.shape.varying_axes() > 0;
  CopyingSink sink(flat.buffer.span());
  JAGFEED_RETURN_IF_ERROR(ForEachStep(rows, [&](int64_t, RowIds step) {
    JAGFEED_ASSIGN_OR_RETURN(const auto extents, rows.Measure(0, step));
    if (varies) {
      slice.extents.insert(slice.extents.end(), extents.begin(), extents.end());
    }
    return WriteConverted(rows.conversion(0), sink, [&](ValueSink& to) {
      return rows.Read(0, step, to);
    });
  }));
  if (!sink.filled() || !slice.IsConsistent()) {
    return wire::MalformedReply("its values do not match its shape");
  }
  return slice;
}

}  // namespace

absl::StatusOr<Tensor> ScanRowIds(const ViewState& view) {
  v1::StreamRowsRequest request;
  *request.mutable_row_ids() = view.spec;
  return Scan<Tensor>(view, request, /*fields=*/0, ReadRowIds);
}

absl::StatusOr<Tensor> ScanShapes(const ViewState& view,
                                  const std::string& field) {
  v1::StreamRowsRequest request;
  *request.mutable_shape()->mutable_view() = view.spec;
  request.mutable_shape()->set_field(field);
  return Scan<Tensor>(view, request, /*fields=*/1, ReadShapes);
}

absl::StatusOr<Ragged> ScanSlice(const ViewState& view,
                                 const std::string& field,
                                 const Subscript& subscript) {
  v1::StreamRowsRequest request;
  v1::SliceRequest& slice = *request.mutable_slice();
  *slice.mutable_view() = view.spec;
  slice.set_field(field);
  *slice.mutable_subscript() = wire::ToProto(subscript);
  return Scan<Ragged>(view, request, /*fields=*/1, ReadSlice);
}

}  // namespace jagfeed::internal
