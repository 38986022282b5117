// Tensors to and from Python's arrays, without copies where the layout allows.

#ifndef JAGFEED_CLIENT_PYTHON_NATIVE_ARRAYS_H_
#define JAGFEED_CLIENT_PYTHON_NATIVE_ARRAYS_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "jagfeed/core/tensor/tensor.h"
#include "nanobind/ndarray.h"
#include "status.h"

namespace jagfeed::python {

// Whether it offers a buffer or DLPack.
bool IsArray(nb::handle object);

// An object that the type stubs call a NumPy array.
class Array : public nb::object {
 public:
  NB_OBJECT_DEFAULT(Array, nb::object, "numpy.typing.NDArray[typing.Any]",
                    IsArray)
};

class AnyArray : public nb::object {
 public:
  NB_OBJECT_DEFAULT(AnyArray, nb::object, "typing.Any", IsArray)
};

using Integers =
    nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

inline std::span<const int64_t> AsSpan(const Integers& integers) {
  return {integers.data(), integers.size()};
}

// The tensor keeps the array alive. Precondition: IsArray(array).
absl::StatusOr<Tensor> FromArray(nb::handle array);

// A writable NumPy array that shares the tensor's memory.
Array ToNumpy(const Tensor& tensor);

// That or, if the tensor is on a GPU, a GpuArray.
AnyArray ToPython(const Tensor& tensor);

// An object that offers the tensor through DLPack, and ignores streams.
nb::object ToDlpackObject(const Tensor& tensor);

// A NumPy view of any DLPack tensor on the host. Unlike np.from_dlpack, this
// knows bfloat16.
Array NumpyFromDlpack(nb::handle tensor);

}  // namespace jagfeed::python

#endif  // JAGFEED_CLIENT_PYTHON_NATIVE_ARRAYS_H_
