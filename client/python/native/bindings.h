// The parts of the module jagfeed._native, which mirrors the C++ SDK. The
// Python package converts arguments and gives it its public face.

#ifndef JAGFEED_CLIENT_PYTHON_NATIVE_BINDINGS_H_
#define JAGFEED_CLIENT_PYTHON_NATIVE_BINDINGS_H_

#include "nanobind/nanobind.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace jagfeed::python {

// Fields, columns and options.
void BindValues(nanobind::module_& module);
// Tensors on a GPU.
void BindGpuArray(nanobind::module_& module);
// Subscripts and expressions.
void BindExpressions(nanobind::module_& module);
// Batches and loaders.
void BindLoader(nanobind::module_& module);
// Views, datasets and clients.
void BindClient(nanobind::module_& module);

}  // namespace jagfeed::python

#endif  // JAGFEED_CLIENT_PYTHON_NATIVE_BINDINGS_H_
