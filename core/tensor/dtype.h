#ifndef JAGFEED_CORE_TENSOR_DTYPE_H_
#define JAGFEED_CORE_TENSOR_DTYPE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace jagfeed {

// The type of a tensor's elements. The numbers are those of jagfeed.v1.DType.
enum class DType : uint8_t {
  kBool = 1,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat };

// NumPy's name: "int32", "bfloat16".
absl::string_view NameOf(DType dtype);
absl::StatusOr<DType> ParseDType(absl::string_view name);

// Bytes in one element.
int64_t SizeOf(DType dtype);
DTypeKind KindOf(DType dtype);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_DTYPE_H_
