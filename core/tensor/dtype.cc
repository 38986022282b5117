#include "jagfeed/core/tensor/dtype.h"

#include <array>

#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

struct Traits {
  DType dtype;
  absl::string_view name;
  int64_t size;
  DTypeKind kind;
};

// In the order of the enum.
constexpr std::array<Traits, 13> kTraits = {{
    {DType::kBool, "bool", 1, DTypeKind::kBool},
    {DType::kInt8, "int8", 1, DTypeKind::kSigned},
    {DType::kInt16, "int16", 2, DTypeKind::kSigned},
    {DType::kInt32, "int32", 4, DTypeKind::kSigned},
    {DType::kInt64, "int64", 8, DTypeKind::kSigned},
    {DType::kUint8, "uint8", 1, DTypeKind::kUnsigned},
    {DType::kUint16, "uint16", 2, DTypeKind::kUnsigned},
    {DType::kUint32, "uint32", 4, DTypeKind::kUnsigned},
    {DType::kUint64, "uint64", 8, DTypeKind::kUnsigned},
    {DType::kFloat16, "float16", 2, DTypeKind::kFloat},
    {DType::kBfloat16, "bfloat16", 2, DTypeKind::kFloat},
    {DType::kFloat32, "float32", 4, DTypeKind::kFloat},
    {DType::kFloat64, "float64", 8, DTypeKind::kFloat},
}};

const Traits& TraitsOf(DType dtype) {
  return kTraits[static_cast<size_t>(dtype) - 1];
}

}  // namespace

absl::string_view NameOf(DType dtype) { return TraitsOf(dtype).name; }
int64_t SizeOf(DType dtype) { return TraitsOf(dtype).size; }
DTypeKind KindOf(DType dtype) { return TraitsOf(dtype).kind; }

absl::StatusOr<DType> ParseDType(absl::string_view name) {
  for (const Traits& traits : kTraits) {
    if (traits.name == name) return traits.dtype;
  }
  return InvalidArgument("dtype ", Quoted(name),
                         " is not supported; use bool, int8 to int64, uint8 to "
                         "uint64, float16, bfloat16, float32 or float64");
}

}  // namespace jagfeed
