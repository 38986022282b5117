// Conversion between dtypes. A value converts only if it fits: it must come
// out equal, except that a float rounds to a narrower float short of overflow.

#ifndef JAGFEED_CORE_TENSOR_CAST_H_
#define JAGFEED_CORE_TENSOR_CAST_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "jagfeed/core/tensor/dtype.h"

namespace jagfeed {

// One number of any dtype, held exactly.
using Scalar = std::variant<int64_t, uint64_t, double>;

Scalar LoadScalar(DType dtype, const std::byte* element);
absl::Status StoreScalar(Scalar value, DType dtype, std::byte* element);
// The value as the dtype holds it.
absl::StatusOr<Scalar> Fit(Scalar value, DType dtype);
// int64, uint64 or float64.
DType DTypeOf(Scalar value);
std::string ToString(Scalar value);

// Converts `count` elements, at any alignment. If one does not fit, the error
// gives its value, and `*misfit` its index.
absl::Status Cast(DType from, const std::byte* input, int64_t count, DType to,
                  std::byte* output, int64_t* misfit = nullptr);

}  // namespace jagfeed

#endif  // JAGFEED_CORE_TENSOR_CAST_H_
