#include "jagfeed/core/view/outline.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/view/combine.h"

namespace jagfeed {
namespace {

class OutlineSource final : public FieldSource {
 public:
  OutlineSource(const Field& field, Buffer extents)
      : FieldSource(field.dtype, field.shape), extents_(std::move(extents)) {}

  void Measure(RowIds rows, std::span<int64_t> extents) const override {
    const size_t axes = shape().varying_axes();
    const auto all = extents_.span<const int64_t>();
    for (size_t nth = 0; nth < axes; ++nth) {
      for (size_t i = 0; i < rows.size(); ++i)
        extents[i * axes + nth] = all[rows[i] * axes + nth];
    }
  }

  absl::Status ReadWindows(RowIds /*rows*/, Windows /*windows*/,
                           ValueSink& /*sink*/) const override {
    return FailedPrecondition(
        "its values are on several servers, and only its lengths are known "
        "here; filter each shard before joining them");
  }

 private:
  const Buffer extents_;
};

ResolvedView Unchecked(int64_t rows, const Schema& schema,
                       std::span<const Buffer> extents) {
  std::vector<Pipeline> pipelines;
  pipelines.reserve(schema.size());
  for (size_t field = 0; field < schema.size(); ++field)
    pipelines.emplace_back(
        std::make_shared<OutlineSource>(schema[field], extents[field]));
  return {rows, schema, std::move(pipelines), {extents.begin(), extents.end()}};
}

int64_t ExtentBytes(const Field& field, int64_t rows) {
  return SaturatingMultiply(
      rows, field.shape.varying_axes() * int64_t{sizeof(int64_t)});
}

absl::Status CheckRowCount(int64_t rows) {
  if (rows >= 0 && rows <= kMaxViewRows) return absl::OkStatus();
  return InvalidArgument("a view cannot have ", rows, " rows");
}

}  // namespace

absl::StatusOr<Buffer> AllExtents(const ResolvedView& view, int field) {
  JAGFEED_ASSIGN_OR_RETURN(Buffer all, Buffer::Allocate(ExtentBytes(
                                           view.schema()[field], view.rows())));
  const size_t axes = view.schema()[field].shape.varying_axes();
  std::span<int64_t> rest = all.span<int64_t>();
  JAGFEED_RETURN_IF_ERROR(view.ForEachBlock([&](RowIds rows) {
    view.source(field).Measure(rows, rest.first(rows.size() * axes));
    rest = rest.subspan(rows.size() * axes);
    return absl::OkStatus();
  }));
  return all;
}

absl::StatusOr<ResolvedView> Outline(int64_t rows, const Schema& schema,
                                     std::span<const Buffer> extents) {
  JAGFEED_RETURN_IF_ERROR(CheckRowCount(rows));
  JAGFEED_RETURN_IF_ERROR(CheckSchema(schema));
  for (size_t index = 0; index < schema.size(); ++index) {
    const Field& field = schema[index];
    if (extents.size() != schema.size() ||
        extents[index].size() != ExtentBytes(field, rows))
      return InvalidArgument("an outline's extents are not those of its rows");
    const auto all = extents[index].span<const int64_t>();
    for (size_t at = 0; at < all.size(); at += field.shape.varying_axes())
      JAGFEED_RETURN_IF_ERROR(
          CheckRowSize(field.dtype, field.shape.WithExtents(&all[at])));
  }
  return Unchecked(rows, schema, extents);
}

absl::StatusOr<ResolvedView> Renumbered(
    const std::shared_ptr<const ResolvedView>& part, int64_t first_id) {
  JAGFEED_RETURN_IF_ERROR(CheckRowCount(first_id));
  const auto before = std::make_shared<ResolvedView>(Unchecked(
      first_id, part->schema(), std::vector<Buffer>(part->schema().size())));
  JAGFEED_ASSIGN_OR_RETURN(ResolvedView joined, Concatenate({before, part}));
  joined.Reorder(0, [](std::span<int64_t> /*positions*/) {});
  return joined;
}

}  // namespace jagfeed
