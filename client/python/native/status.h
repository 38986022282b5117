// Statuses become exceptions here, at the edge of Python.

#ifndef JAGFEED_CLIENT_PYTHON_NATIVE_STATUS_H_
#define JAGFEED_CLIENT_PYTHON_NATIVE_STATUS_H_

#include <cxxabi.h>
#include <unistd.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "nanobind/nanobind.h"

namespace jagfeed::python {

namespace nb = nanobind;

// Throws the matching class of jagfeed.errors or, if a signal handler ended the
// call, what that raised.
[[noreturn]] inline void Raise(const absl::Status& status) {
  if (PyErr_Occurred() == nullptr) {
    const nb::object error =
        nb::module_::import_("jagfeed.errors")
            .attr("from_status")(
                absl::StatusCodeToString(status.code()).c_str(),
                nb::bytes(status.message().data(), status.message().size()));
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
  throw nb::python_error();
}

inline void Unwrap(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Unwrap(result.status());
  return *std::move(result);
}

// Calls a function that takes the GIL. While Python exits, that ends any daemon
// thread by unwinding it, which would abort the process from a destructor or a
// noexcept frame. Such a thread sleeps here instead.
auto TakeGil(auto take) {
  try {
    return take();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

// Runs `call` without the GIL, and unwraps its result.
auto Blocking(auto call) {
  return Unwrap([&call] {
    PyThreadState* const thread = PyEval_SaveThread();
    const absl::Cleanup retake = [thread] {
      TakeGil([thread] { PyEval_RestoreThread(thread); });
    };
    return call();
  }());
}

// Binds a method that waits for the server.
template <typename Class, typename Result, typename... Args>
auto BlockingMethod(Result (Class::*method)(Args...) const) {
  return [method](const Class& self, Args... args) {
    return Blocking([&] { return (self.*method)(args...); });
  };
}
template <typename Class, typename Result, typename... Args>
auto BlockingMethod(Result (Class::*method)(Args...)) {
  return [method](Class& self, Args... args) {
    return Blocking([&] { return (self.*method)(args...); });
  };
}

// The SDK's Interrupt: lets Ctrl-C end a wait.
inline absl::Status CheckSignals() {
  const PyGILState_STATE state = TakeGil(PyGILState_Ensure);
  const bool interrupted = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return interrupted ? absl::CancelledError() : absl::OkStatus();
}

}  // namespace jagfeed::python

#endif  // JAGFEED_CLIENT_PYTHON_NATIVE_STATUS_H_
