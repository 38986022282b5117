#include <string>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "columns.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/collate/layout.h"
#include "jagfeed/core/plan/plan_options.h"
#include "jagfeed/core/tensor/cast.h"
#include "jagfeed/core/view/operation.h"

namespace jagfeed::python {
namespace {

// Returns the index of the first value that does not fit, if one does not.
std::optional<int64_t> CastInto(nb::handle values, nb::handle result) {
  const Tensor from = Unwrap(FromArray(values));
  const Tensor to = Unwrap(FromArray(result));
  const int64_t count = from.buffer.size() / SizeOf(from.dtype);
  return Blocking([&]() -> absl::StatusOr<std::optional<int64_t>> {
    if (to.buffer.size() != count * SizeOf(to.dtype))
      return InvalidArgument("the arrays differ in size");
    int64_t misfit = 0;
    const absl::Status status = Cast(from.dtype, from.buffer.data(), count,
                                     to.dtype, to.buffer.data(), &misfit);
    return status.ok() ? std::nullopt : std::optional(misfit);
  });
}

void BindData(nb::module_& module) {
  nb::class_<Field>(module, "Field")
      .def("__init__",
           [](Field* self, const std::string& name, const std::string& dtype,
              const std::vector<int64_t>& shape) {
             new (self) Field{name, Unwrap(ParseDType(dtype)), Shape(shape)};
           })
      .def_ro("name", &Field::name)
      .def_prop_ro(
          "dtype",
          [](const Field& self) { return std::string(NameOf(self.dtype)); })
      .def_prop_ro("shape", [](const Field& self) {
        return std::vector(self.shape.begin(), self.shape.end());
      });

  nb::class_<Ragged>(module, "Ragged")
      .def_static("from_rows",
                  [](const Field& field, const nb::list& rows) {
                    return Unwrap(RaggedFromRows(field, rows));
                  })
      .def_static("from_array",
                  [](nb::handle array) {
                    return Unwrap(Ragged::FromTensor(Unwrap(FromArray(array))));
                  })
      .def_static("from_offsets",
                  [](nb::handle values, const Integers& offsets) {
                    return Unwrap(Ragged::FromOffsets(Unwrap(FromArray(values)),
                                                      AsSpan(offsets)));
                  })
      .def_static(
          "from_shapes",
          [](nb::handle values, int64_t rows, int rank, const Integers& sizes) {
            const Tensor flat = Unwrap(FromArray(values));
            const Shape row_shape(std::vector(rank, kVaries));
            return Ragged{flat.dtype,
                          row_shape.WithFirstAxis(rows),
                          {sizes.data(), sizes.data() + sizes.size()},
                          flat.buffer};
          })
      .def_prop_ro("shape",
                   [](const Ragged& self) {
                     return std::vector(self.shape.begin(), self.shape.end());
                   })
      .def("flat_values",
           [](const Ragged& self) {
             return ToNumpy({self.dtype,
                             {self.values.size() / SizeOf(self.dtype)},
                             self.values});
           })
      .def("row_shapes", [](const Ragged& self) {
        return ToNumpy(Unwrap(RowShapes(self.shape.WithoutFirstAxis(),
                                        self.shape[0], self.extents)));
      });

  module.def("cast_into", &CastInto);
  module.def("is_array", &IsArray, nb::arg().none());
  module.def("numpy_from_dlpack", &NumpyFromDlpack);
}

void BindOptions(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_static("parse", [](const std::string& text) {
        return Unwrap(Device::Parse(text));
      });
  nb::enum_<Layout>(module, "Layout")
      .value("padded", Layout::kPadded)
      .value("ragged", Layout::kRagged)
      .value("packed", Layout::kPacked);
  nb::enum_<PadSide>(module, "PadSide")
      .value("right", PadSide::kRight)
      .value("left", PadSide::kLeft);
  nb::class_<Padding>(module, "Padding")
      .def(nb::init())
      .def_rw("value", &Padding::value)
      .def_rw("to", &Padding::to)
      .def_rw("multiple_of", &Padding::multiple_of)
      .def_rw("side", &Padding::side);
  nb::class_<CollateOptions>(module, "CollateOptions")
      .def(nb::init())
      .def(nb::init<Layout, Padding, std::map<std::string, Padding>, int64_t,
                    Device>());

  nb::class_<PlanOptions>(module, "PlanOptions")
      .def(nb::init())
      .def_rw("batch_size", &PlanOptions::batch_size)
      .def_rw("shuffle", &PlanOptions::shuffle)
      .def_rw("seed", &PlanOptions::seed)
      .def_rw("drop_last", &PlanOptions::drop_last)
      .def_rw("max_tokens", &PlanOptions::max_tokens)
      .def_rw("bucket", &PlanOptions::bucket)
      .def_rw("length_fields", &PlanOptions::length_fields)
      .def_rw("ranks_compared", &PlanOptions::ranks_compared)
      .def_rw("rank", &PlanOptions::rank)
      .def_rw("world_size", &PlanOptions::world_size);
  nb::class_<MixOptions>(module, "MixOptions")
      .def(nb::init<std::vector<double>, bool, std::optional<int64_t>, uint64_t,
                    std::vector<std::string>>(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace

void BindValues(nb::module_& module) {
  BindData(module);
  BindOptions(module);
}

}  // namespace jagfeed::python
