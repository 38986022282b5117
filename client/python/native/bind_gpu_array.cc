#include <bit>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "arrays.h"
#include "bindings.h"

namespace jagfeed::python {
namespace {

nb::tuple ShapeOf(const Tensor& tensor) {
  nb::list sizes;
  for (const int64_t size : tensor.shape) sizes.append(size);
  return nb::tuple(sizes);
}

nb::object ToCapsule(const Tensor& self, std::optional<intptr_t> stream,
                     const nb::kwargs& options) {
  // -1 asks for no ordering, but the release must still wait for something.
  const intptr_t handle = stream == -1 ? 0 : stream.value_or(0);
  Unwrap(self.gpu->UseOn(std::bit_cast<void*>(handle)));
  return ToDlpackObject(self).attr("__dlpack__")(**options);
}

}  // namespace

void BindGpuArray(nb::module_& module) {
  nb::class_<Tensor>(
      module, "GpuArray",
      "A tensor on a GPU, for any framework's `from_dlpack`.\n\n"
      "The stream that is current there waits until the tensor is filled.")
      .def_prop_ro("shape", ShapeOf)
      .def_prop_ro("dtype",
                   [](const Tensor& self) {
                     return nb::module_::import_("numpy").attr("dtype")(
                         std::string(NameOf(self.dtype)));
                   })
      .def_prop_ro(
          "device",
          [](const Tensor& self) { return self.gpu->device().ToString(); })
      .def(
          "numpy",
          [](const Tensor& self) {
            return ToNumpy(Blocking([&] { return self.ToHost(); }));
          },
          "A copy on the host.")
      .def("__dlpack__", ToCapsule, nb::kw_only(),
           nb::arg("stream") = nb::none(), nb::arg("options"))
      .def("__dlpack_device__",
           [](const Tensor& self) {
             return nb::make_tuple(nb::device::cuda::value,
                                   self.gpu->device().ordinal);
           })
      .def("__len__", [](const Tensor& self) { return self.shape[0]; })
      .def(
          "__array__",
          [](const Tensor&, const nb::args&, const nb::kwargs&) {
            throw nb::type_error(
                "this array is on a GPU; for a copy on the host, call numpy()");
          })
      .def("__repr__", [](const Tensor& self) {
        return absl::StrCat("<GpuArray ", NameOf(self.dtype),
                            self.shape.ToString(), " on ",
                            self.gpu->device().ToString(), ">");
      });
}

}  // namespace jagfeed::python
