#include "jagfeed/core/tensor/schema.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {

absl::Status CheckFieldShape(DType dtype, const Shape& shape) {
  if (shape.rank() > kMaxRowRank) {
    return InvalidArgument("rank ", shape.rank(), " is above the limit of ",
                           kMaxRowRank);
  }
  const std::vector<int64_t> ones(shape.varying_axes(), 1);
  return CheckRowSize(dtype, shape.WithExtents(ones.data()));
}

absl::Status CheckSchema(const Schema& schema) {
  if (schema.empty() || schema.size() > kMaxFields) {
    return InvalidArgument("there must be 1 to ", kMaxFields, " fields, not ",
                           schema.size());
  }
  std::set<absl::string_view> names;
  for (const Field& field : schema) {
    JAGFEED_RETURN_IF_ERROR(InField(CheckName(field.name), field.name));
    JAGFEED_RETURN_IF_ERROR(
        InField(CheckFieldShape(field.dtype, field.shape), field.name));
    if (!names.insert(field.name).second) {
      return InvalidArgument("field ", Quoted(field.name), " appears twice");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckName(absl::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    return InvalidArgument("a name must have 1 to ", kMaxNameBytes, " bytes");
  }
  if (std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return InvalidArgument("a name may not hold control characters");
  }
  return absl::OkStatus();
}

int64_t BoundingBytes(DType dtype, const Shape& shape) {
  int64_t bytes = SizeOf(dtype);
  for (const int64_t size : shape) {
    bytes = SaturatingMultiply(bytes, std::max<int64_t>(size, 1));
  }
  return bytes;
}

absl::Status CheckRowSize(DType dtype, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    return InvalidArgument("shape ", shape.ToString(), " has a negative size");
  }
  if (BoundingBytes(dtype, shape) > kMaxRowBytes) {
    return InvalidArgument("a row of shape ", shape.ToString(),
                           " is above the limit of ", kMaxRowBytes, " bytes");
  }
  return absl::OkStatus();
}

absl::Status CheckRowShape(const Field& field, const Shape& shape) {
  if (field.shape.Admits(shape)) return absl::OkStatus();
  return InvalidArgument("shape ", shape.ToString(),
                         " does not match the field's ", field.shape.ToString(),
                         shape.rank() == field.shape.rank()
                             ? " on a fixed axis"
                             : ", which has another rank");
}

absl::StatusOr<int> FindField(const Schema& schema, absl::string_view name) {
  const auto found = std::ranges::find(schema, name, &Field::name);
  if (found != schema.end()) return static_cast<int>(found - schema.begin());
  constexpr size_t kEnough = 500;
  std::string names;
  for (const Field& field : schema) {
    if (names.size() > kEnough) {
      names += ", ...";
      break;
    }
    absl::StrAppend(&names, names.empty() ? "" : ", ", Quoted(field.name));
  }
  return NotFound("no field ", Quoted(name), " among ", names);
}

absl::StatusOr<int> FindArgumentField(const Schema& schema,
                                      absl::string_view name) {
  absl::StatusOr<int> index = FindField(schema, name);
  if (!index.ok()) return InvalidArgument(index.status().message());
  return index;
}

int64_t ValueBytes(const Field& field, int64_t rows,
                   std::span<const int64_t> extents) {
  const int axes = field.shape.varying_axes();
  if (axes <= 1) {
    return field.cell_bytes() *
           (axes == 0 ? rows : std::reduce(extents.begin(), extents.end()));
  }
  int64_t cells = 0;
  for (int64_t row = 0; row < rows; ++row) {
    cells += CellCount(extents.subspan(row * axes, axes));
  }
  return field.cell_bytes() * cells;
}

}  // namespace jagfeed
