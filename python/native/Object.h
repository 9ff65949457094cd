// References and errors of Python's stable ABI, in C++'s terms. Keeping to that ABI lets one build serve every Python.
#pragma once

#include <Python.h>

#include "tile/error.h"

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tile::python {

/// Thrown when Python has an exception pending.
struct Raised {};

/// An owned reference, or none.
class Object {
public:
  Object() = default;
  Object(const Object &other) : pointer(other.pointer) { Py_XINCREF(pointer); }
  Object(Object &&other) noexcept : pointer(other.release()) {}
  Object &operator=(Object other) noexcept {
    std::swap(pointer, other.pointer);
    return *this;
  }
  ~Object() { Py_XDECREF(pointer); }

  /// Takes the result of a call to Python, which is null if that raised.
  static Object take(PyObject *result) {
    if (!result)
      throw Raised();
    Object object;
    object.pointer = result;
    return object;
  }
  static Object share(PyObject *borrowed) { return take(borrowed ? Py_NewRef(borrowed) : nullptr); }

  operator PyObject *() const { return pointer; }
  PyObject *release() { return std::exchange(pointer, nullptr); }

private:
  PyObject *pointer = nullptr;
};

/// For a static variable, which must not be released after the interpreter has gone.
inline PyObject *interned(const char *name) { return Object::take(PyUnicode_InternFromString(name)).release(); }
inline PyObject *imported(const char *module, const char *name) {
  // Importing may pass the GIL to a thread that then waits for the same initialiser, so it is the last resort.
  PyObject *loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  Object owner = loaded ? Object::share(loaded) : Object::take(PyImport_ImportModule(module));
  return Object::take(PyObject_GetAttrString(owner, name)).release();
}

inline Object attribute(PyObject *object, PyObject *name) { return Object::take(PyObject_GetAttr(object, name)); }

template <typename... Arguments> Object call(PyObject *function, const Arguments &...arguments) {
  return Object::take(PyObject_CallFunctionObjArgs(function, static_cast<PyObject *>(arguments)..., nullptr));
}
template <typename... Arguments> Object callMethod(PyObject *object, PyObject *name, const Arguments &...arguments) {
  return Object::take(PyObject_CallMethodObjArgs(object, name, static_cast<PyObject *>(arguments)..., nullptr));
}

inline int64_t integerOf(PyObject *object) {
  int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred())
    throw Raised();
  return value;
}

/// It lasts as long as the string does.
inline std::string_view textOf(PyObject *string) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(string, &size);
  if (!text)
    throw Raised();
  return {text, static_cast<size_t>(size)};
}

inline std::vector<int64_t> integersOf(PyObject *tuple) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0)
    throw Raised();
  std::vector<int64_t> values(count);
  for (Py_ssize_t index = 0; index < count; ++index)
    values[index] = integerOf(PyTuple_GetItem(tuple, index));
  return values;
}

inline Object toPython(const Object &object) { return object; }
inline Object toPython(int64_t value) { return Object::take(PyLong_FromLongLong(value)); }
inline Object toPython(double value) { return Object::take(PyFloat_FromDouble(value)); }
inline Object toPython(std::string_view text) {
  return Object::take(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}
template <typename Element> Object toPython(const std::vector<Element> &elements) {
  Object tuple = Object::take(PyTuple_New(std::ssize(elements)));
  for (Py_ssize_t index = 0; index < std::ssize(elements); ++index)
    PyTuple_SetItem(tuple, index, toPython(elements[index]).release());
  return tuple;
}
template <typename... Elements> Object tupleOf(const Elements &...elements) {
  return toPython(std::vector<Object>{toPython(elements)...});
}
inline Object none() { return Object::share(Py_None); }

/// Lets other Python threads run for a scope, in which no Object may be touched.
class WithoutGil {
public:
  WithoutGil() : state(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  // While the interpreter shuts down, this ends a daemon thread by unwinding it.
  ~WithoutGil() noexcept(false) { PyEval_RestoreThread(state); }

private:
  PyThreadState *state;
};

template <typename Work> auto withoutGil(const Work &work) {
  WithoutGil scope;
  return work();
}

/// `tile.Error`.
inline PyObject *errorType() {
  static PyObject *type = imported("tile._error", "Error");
  return type;
}

/// Throws the pending exception as a tile::Error if it is of this type, so that a caller can say what it was about.
[[noreturn]] inline void rethrowAsError(PyObject *expected, const std::string &preface = "") {
  if (!PyErr_ExceptionMatches(expected))
    throw Raised();
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  throw Error(preface + std::string(textOf(Object::take(PyObject_Str(Object::take(value))))));
}

/// The body of each function that Python calls.
template <typename Work> PyObject *fromPython(const Work &work) {
  try {
    return work().release();
  } catch (const Raised &) {
    return nullptr;
  } catch (const std::exception &error) {
    PyErr_SetObject(errorType(), toPython(error.what()));
    return nullptr;
  }
}

template <typename... Places> void parse(PyObject *arguments, const char *format, Places... places) {
  if (!PyArg_ParseTuple(arguments, format, places...))
    throw Raised();
}

} // namespace tile::python
