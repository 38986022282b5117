#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "jagfeed/core/view/expression.h"
#include "status.h"

namespace jagfeed::python {
namespace {

using List = std::vector<int64_t>;

void BindSubscripts(nb::module_& module) {
  nb::class_<Index>(module, "Index")
      .def_static("range", &Index::Range, nb::arg().none(), nb::arg().none(),
                  nb::arg())
      .def_static("at", &Index::At)
      .def_static("ellipsis", [] { return Index{Index::Kind::kEllipsis}; })
      .def_static("new_axis", [] { return Index{Index::Kind::kNewAxis}; });

  module.def("parse_subscript", [](const std::string& text) {
    return Unwrap(ParseSubscript(text));
  });
  module.def("begin_size_subscript", [](const List& begin, const List& size) {
    return Unwrap(BeginSizeSubscript(begin, size));
  });
  module.def(
      "strided_subscript",
      [](List begin, List end, List strides, int64_t begin_mask,
         int64_t end_mask, int64_t ellipsis_mask, int64_t new_axis_mask,
         int64_t shrink_axis_mask) {
        return Unwrap(StridedSubscript(
            {std::move(begin), std::move(end), std::move(strides), begin_mask,
             end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask}));
      });
}

}  // namespace

void BindExpressions(nb::module_& module) {
  BindSubscripts(module);

  nb::enum_<Comparison>(module, "Comparison")
      .value("eq", Comparison::kEqual)
      .value("ne", Comparison::kNotEqual)
      .value("lt", Comparison::kLess)
      .value("le", Comparison::kLessOrEqual)
      .value("gt", Comparison::kGreater)
      .value("ge", Comparison::kGreaterOrEqual);

  nb::enum_<Arithmetic::Kind>(module, "Arithmetic")
      .value("multiply", Arithmetic::Kind::kMultiply)
      .value("add", Arithmetic::Kind::kAdd)
      .value("subtract", Arithmetic::Kind::kSubtract)
      .value("subtract_from", Arithmetic::Kind::kSubtractFrom)
      .value("divide", Arithmetic::Kind::kDivide);

  nb::class_<Expression>(module, "Expression")
      .def_static("column", &Col)
      .def_static("row_id", &RowId)
      .def_static("constant",
                  [](Scalar value) { return Expression(value, {}); })
      .def("check_size",
           [](const Expression& self) { Unwrap(self.CheckSize()); })
      .def("length", &Length)
      .def("slice", &Expression::operator[])
      .def("cast",
           [](const Expression& self, const std::string& dtype) {
             return self.Cast(Unwrap(ParseDType(dtype)));
           })
      .def("prepend", &Expression::Prepend)
      .def("append", &Expression::Append)
      .def("compute", &Expression::Compute)
      .def("random_crop", &Expression::RandomCrop)
      .def("compare", &Expression::Compare)
      .def("is_in", &Expression::IsIn)
      .def("both",
           [](const Expression& a, const Expression& b) { return a & b; })
      .def("either",
           [](const Expression& a, const Expression& b) { return a | b; })
      .def("negate", &Expression::operator~);
}

}  // namespace jagfeed::python
