#include "bindings.h"

NB_MODULE(_native, module) {
  // Objects that daemon threads or tracebacks hold at exit are not leaks.
  nanobind::set_leak_warnings(false);
  jagfeed::python::BindValues(module);
  jagfeed::python::BindGpuArray(module);
  jagfeed::python::BindExpressions(module);
  jagfeed::python::BindLoader(module);
  jagfeed::python::BindClient(module);
}
