#include "arrays.h"

#include <memory>
#include <optional>
#include <utility>

#include "jagfeed/core/base/status.h"

namespace jagfeed::python {
namespace {

using Code = nb::dlpack::dtype_code;
using PlainArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

nb::dlpack::dtype ToDlpack(DType dtype) {
  Code code = dtype == DType::kBfloat16 ? Code::Bfloat : Code::Float;
  if (KindOf(dtype) == DTypeKind::kBool) code = Code::Bool;
  if (KindOf(dtype) == DTypeKind::kSigned) code = Code::Int;
  if (KindOf(dtype) == DTypeKind::kUnsigned) code = Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)),
          /*lanes=*/1};
}

std::optional<DType> FromDlpack(nb::dlpack::dtype dlpack) {
  for (auto number = static_cast<int>(DType::kBool);
       number <= static_cast<int>(DType::kFloat64); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (ToDlpack(dtype) == dlpack) return dtype;
  }
  return std::nullopt;
}

Tensor Share(PlainArray array, DType dtype) {
  Shape shape(std::span(array.shape_ptr(), array.ndim()));
  auto* data = static_cast<std::byte*>(const_cast<void*>(array.data()));
  const auto size = static_cast<int64_t>(array.nbytes());
  return {dtype, std::move(shape),
          Buffer({std::make_shared<PlainArray>(std::move(array)), data}, size)};
}

// NumPy knows bfloat16 only through ml_dtypes, so that travels as uint16.
Array MakeNumpy(const void* data, std::span<const int64_t> shape,
                const int64_t* strides, DType dtype, nb::handle owner) {
  const bool bfloat16 = dtype == DType::kBfloat16;
  nb::object array = nb::ndarray<nb::numpy>(
                         const_cast<void*>(data), shape.size(),
                         reinterpret_cast<const size_t*>(shape.data()), owner,
                         strides, ToDlpack(bfloat16 ? DType::kUint16 : dtype))
                         .cast(nb::rv_policy::reference);
  if (bfloat16) array = array.attr("view")("bfloat16");
  return nb::steal<Array>(array.release());
}

template <typename T>
nb::capsule Own(T value) {
  return nb::capsule(new T(std::move(value)),
                     [](void* held) noexcept { delete static_cast<T*>(held); });
}

}  // namespace

bool IsArray(nb::handle object) {
  return PyObject_CheckBuffer(object.ptr()) != 0 ||
         nb::hasattr(object, "__dlpack__");
}

absl::StatusOr<Tensor> FromArray(nb::handle array) {
  if (nb::hasattr(array, "fill_value")) {
    return InvalidArgument("a masked array would lose its mask; fill it first");
  }
  // nanobind cannot read every buffer: those of ctypes have no strides.
  const bool direct =
      PyBytes_Check(array.ptr()) || nb::hasattr(array, "__dlpack__");
  if (PlainArray plain;
      direct && nb::try_cast(array, plain, /*convert=*/false)) {
    if (const auto dtype = FromDlpack(plain.dtype())) {
      return Share(std::move(plain), *dtype);
    }
  }
  // NumPy deals with strides and byte order.
  const nb::object bits_and_dtype =
      nb::module_::import_("jagfeed._arguments").attr("plain_bits")(array);
  JAGFEED_ASSIGN_OR_RETURN(const DType dtype,
                           ParseDType(nb::str(bits_and_dtype[1]).c_str()));
  return Share(nb::cast<PlainArray>(bits_and_dtype[0]), dtype);
}

Array ToNumpy(const Tensor& tensor) {
  return MakeNumpy(tensor.buffer.data(), tensor.shape, /*strides=*/nullptr,
                   tensor.dtype, Own(tensor.buffer));
}

nb::object ToDlpackObject(const Tensor& tensor) {
  return nb::ndarray<nb::array_api>(
             tensor.buffer.data(), tensor.shape.rank(),
             reinterpret_cast<const size_t*>(tensor.shape.begin()),
             Own(tensor.buffer),
             /*strides=*/nullptr, ToDlpack(tensor.dtype),
             tensor.gpu ? nb::device::cuda::value : nb::device::cpu::value,
             tensor.gpu ? tensor.gpu->device().ordinal : 0)
      .cast(nb::rv_policy::reference);
}

AnyArray ToPython(const Tensor& tensor) {
  nb::object array = tensor.gpu ? nb::cast(tensor) : ToNumpy(tensor);
  return nb::steal<AnyArray>(array.release());
}

Array NumpyFromDlpack(nb::handle tensor) {
  nb::ndarray<nb::ro, nb::device::cpu> array;
  const std::optional<DType> dtype = nb::try_cast(tensor, array, false)
                                         ? FromDlpack(array.dtype())
                                         : std::nullopt;
  if (!dtype) {
    Raise(
        InvalidArgument("cannot read this ", nb::inst_name(tensor).c_str(),
                        ": it must be in host memory, with a supported dtype"));
  }
  return MakeNumpy(array.data(), {array.shape_ptr(), array.ndim()},
                   array.stride_ptr(), *dtype, Own(array));
}

}  // namespace jagfeed::python
