// nanobind, and the little that the module adds to it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "tile/error.h"

#include <unistd.h>

namespace tile::python {

namespace nb = nanobind;

/// A module that the caller has imported, or else a null handle.
inline nb::handle loadedModule(const char *name) {
  nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  return module.is_none() ? nb::handle() : module;
}

/// For a static variable, which must not be released after the interpreter has gone. Importing may pass the GIL to a
/// thread that then waits for the same initialiser, so it is the last resort.
inline nb::handle imported(const char *module, const char *name) {
  nb::handle loaded = loadedModule(module);
  return nb::getattr(loaded ? nb::borrow(loaded) : nb::module_::import_(module), name).release();
}

/// Unlike `isinstance`, it runs no Python, and believes no object that lies about its `__class__`.
inline bool hasType(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject *>(type.ptr()));
}

inline std::vector<int64_t> integersOf(nb::handle sequence) { return nb::cast<std::vector<int64_t>>(sequence); }
inline nb::tuple tupleOf(const auto &elements) { return nb::tuple(nb::cast(elements)); }

/// Lets other Python threads run during `work`, which may touch no Python object.
template <typename Work> auto withoutGil(const Work &work) {
  struct Release {
    PyThreadState *state = PyEval_SaveThread();
    ~Release() {
      // Before 3.14, Python ends a daemon thread by unwinding it from here once the interpreter is shutting down. That
      // would abort the process, as it does with nb::gil_scoped_release.
      try {
        PyEval_RestoreThread(state);
      } catch (...) {
        while (true)
          pause();
      }
    }
  } scope;
  return work();
}

/// `tile.Error`.
inline nb::handle errorType() {
  static nb::handle type = imported("tile._error", "Error");
  return type;
}

/// What `str` gives.
inline std::string textOf(nb::handle value) { return nb::cast<std::string>(nb::str(value)); }

} // namespace tile::python
