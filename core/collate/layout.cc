#include "jagfeed/core/collate/layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

absl::Status ApplyPadding(const Padding& padding, FieldLayout& layout) {
  const Field& field = layout.field;
  for (size_t at = 0; at < layout.pad.size(); at += SizeOf(field.dtype)) {
    JAGFEED_RETURN_IF_ERROR(Within(
        StoreScalar(padding.value.value_or(0), field.dtype, &layout.pad[at]),
        "pad"));
  }

  const size_t axes = field.shape.varying_axes();
  layout.pad_to = padding.to;
  if (padding.to.size() == 1) layout.pad_to.resize(axes, padding.to[0]);
  if (!layout.pad_to.empty() && layout.pad_to.size() != axes) {
    return InvalidArgument("pad_to has ", padding.to.size(), " sizes, for ",
                           axes, " varying axes");
  }
  for (const int64_t size : layout.pad_to) {
    if (size < 0) return InvalidArgument("pad_to is negative: ", size);
  }

  layout.multiple_of = padding.multiple_of.value_or(1);
  if (layout.multiple_of < 1) {
    return InvalidArgument("pad_to_multiple_of must be at least 1, not ",
                           layout.multiple_of);
  }
  layout.side = padding.side.value_or(PadSide::kRight);
  // Refuses absurd sizes now, before any row is read.
  return layout.BatchShape(1, std::vector<int64_t>(axes, 1)).status();
}

absl::StatusOr<FieldLayout> ResolveField(const Field& field,
                                         const CollateOptions& options) {
  FieldLayout layout = {.field = field,
                        .layout = options.layout,
                        .pack_length = options.pack_length};
  const int axes = field.shape.varying_axes();
  if (options.layout != Layout::kPadded && axes > 0 &&
      (axes > 1 || field.shape[0] != kVaries)) {
    return InvalidArgument(
        "the ragged and packed layouts need rows that vary only on their first "
        "axis, not ",
        field.shape.ToString());
  }

  Padding padding = options.padding;
  if (const auto it = options.field_padding.find(field.name);
      it != options.field_padding.end()) {
    const Padding& own = it->second;
    if (axes == 0 && !own.to.empty()) {
      return InvalidArgument("pad_to needs a varying axis, and its shape is ",
                             field.shape.ToString());
    }
    if (own.value) padding.value = own.value;
    if (!own.to.empty()) padding.to = own.to;
    if (own.multiple_of) padding.multiple_of = own.multiple_of;
    if (own.side) padding.side = own.side;
  }
  if (options.layout == Layout::kPacked) {
    padding = {.value = padding.value, .to = {options.pack_length}};
  }
  if (axes > 0 && options.layout != Layout::kRagged) {
    JAGFEED_RETURN_IF_ERROR(ApplyPadding(padding, layout));
  }
  return layout;
}

}  // namespace

absl::Status FieldLayout::CheckFit(std::span<const int64_t> row_ids,
                                   std::span<const int64_t> extents) const {
  const size_t axes = pad_to.size();
  for (size_t nth = 0; nth < axes; ++nth) {
    for (size_t row = 0; row < row_ids.size(); ++row) {
      if (extents[row * axes + nth] <= pad_to[nth]) continue;
      return InvalidArgument(
          "row ", row_ids[row], ": shape ",
          field.shape.WithExtents(&extents[row * axes]).ToString(),
          " does not fit ",
          layout == Layout::kPacked ? "pack_length " : "pad_to ", pad_to[nth]);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Shape> FieldLayout::BatchShape(
    int64_t rows, std::span<const int64_t> extents) const {
  const int axes = field.shape.varying_axes();
  Shape shape = field.shape;
  if (Is(Layout::kRagged)) {
    shape[0] = std::reduce(extents.begin(), extents.end());
  } else {
    for (int axis = 0, nth = 0; nth < axes; ++axis) {
      if (shape[axis] != kVaries) continue;
      int64_t size = pad_to.empty() ? 0 : pad_to[nth];
      for (size_t at = nth; at < extents.size(); at += axes)
        size = std::max(size, extents[at]);
      shape[axis] = RoundUp(size, multiple_of);
      ++nth;
    }
    shape = shape.WithFirstAxis(rows);
  }
  if (BoundingBytes(field.dtype, shape) > kMaxBatchBytes) {
    return ResourceExhausted("a batch of shape ", shape.ToString(),
                             " is above the limit of ", kMaxBatchBytes,
                             " bytes");
  }
  return shape;
}

std::vector<int64_t> FillPacks(std::span<const int64_t> lengths,
                               int64_t pack_length, int64_t least) {
  std::vector<int64_t> packs;
  for (const int64_t length : lengths) {
    if (packs.empty() || packs.back() + length > pack_length)
      packs.push_back(0);
    packs.back() += length;
  }
  if (std::ssize(packs) < least) packs.resize(least);
  return packs;
}

absl::StatusOr<BatchLayout> ResolveLayout(const Schema& schema,
                                          const CollateOptions& options) {
  if (options.layout != Layout::kPacked) {
    if (options.pack_length != 0)
      return InvalidArgument("pack_length needs the packed layout");
  } else if (options.pack_length < 1 || options.pack_length > kMaxBatchTokens) {
    return InvalidArgument("the packed layout needs a pack_length of 1 to ",
                           kMaxBatchTokens);
  } else if (std::ranges::none_of(schema, &Field::length_varies)) {
    return InvalidArgument(
        "the packed layout needs a field whose length varies");
  }
  for (const auto& [name, padding] : options.field_padding) {
    JAGFEED_RETURN_IF_ERROR(
        Within(FindArgumentField(schema, name).status(), "padding options"));
  }
  auto layouts = std::make_shared<std::vector<FieldLayout>>();
  for (const Field& field : schema) {
    absl::StatusOr<FieldLayout> layout = ResolveField(field, options);
    JAGFEED_RETURN_IF_ERROR(InField(layout.status(), field.name));
    layouts->push_back(*std::move(layout));
  }
  return layouts;
}

}  // namespace jagfeed
