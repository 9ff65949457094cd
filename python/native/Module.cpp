// The module `tile._native`. python/tile/_native.pyi declares it for Python.
#include "frontend/LoadAll.h"
#include "io/CacheFolder.h"
#include "jit/ThisLibrary.h"
#include "python/native/DLPack.h"
#include "python/native/Describe.h"
#include "python/native/Launcher.h"
#include "tile/kernels.h"

namespace tile::python {
namespace {

constexpr const char *kHandle = "tile.Kernel";

struct LauncherObject {
  PyObject header;
  Launcher *launcher;
};

Launcher &launcherOf(PyObject *self) {
  Launcher *launcher = reinterpret_cast<LauncherObject *>(self)->launcher;
  if (!launcher)
    throw Error("this kernel has not been initialised");
  return *launcher;
}

PyObject *dictOf(PyObject *value) {
  if (!PyDict_Check(value))
    throw Error("the arguments must be a dict");
  return value;
}

int initialise(PyObject *self, PyObject *arguments, PyObject *) {
  PyObject *result = fromPython([&] {
    PyObject *handle = nullptr;
    int isPrepared = 0;
    parse(arguments, "Op", &handle, &isPrepared);
    const auto *kernel = static_cast<const Kernel *>(PyCapsule_GetPointer(handle, kHandle));
    if (!kernel)
      throw Raised();
    if (Launcher *&launcher = reinterpret_cast<LauncherObject *>(self)->launcher; !launcher)
      launcher = new Launcher(*kernel, isPrepared);
    return none();
  });
  Py_XDECREF(result);
  return result ? 0 : -1;
}

void deallocate(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  delete reinterpret_cast<LauncherObject *>(self)->launcher;
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

PyObject *callKernel(PyObject *self, PyObject *positional, PyObject *named) {
  return fromPython([&] {
    if (PyTuple_Size(positional) == 0)
      return launcherOf(self).launch(named, std::nullopt);
    static PyObject *merged = imported("tile._kernel", "_merged");
    return launcherOf(self).launch(Object::take(PyObject_Call(merged, positional, named)), std::nullopt);
  });
}

Object launch(PyObject *self, PyObject *positional) {
  PyObject *arguments = nullptr, *stream = nullptr;
  parse(positional, "O!O", &PyDict_Type, &arguments, &stream);
  return launcherOf(self).launch(
      arguments, stream == Py_None ? std::nullopt : std::optional(reinterpret_cast<void *>(integerOf(stream))));
}

Object launchWriting(PyObject *self, PyObject *positional) {
  PyObject *arguments = nullptr, *names = nullptr;
  parse(positional, "O!O!", &PyDict_Type, &arguments, &PyTuple_Type, &names);
  return launcherOf(self).launchWriting(arguments, names);
}

Object prepare(PyObject *self, PyObject *arguments) { return launcherOf(self).prepare(dictOf(arguments)); }

Object plan(PyObject *self, PyObject *arguments) {
  launcherOf(self).plan(dictOf(arguments));
  return none();
}

Object tune(PyObject *self, PyObject *positional) {
  PyObject *arguments = nullptr, *progress = nullptr;
  parse(positional, "O!O", &PyDict_Type, &arguments, &progress);
  auto fieldsOf = [](const Trial &trial) { return tupleOf(trial.schedule, trial.time_us, trial.problem); };
  return fieldsOf(launcherOf(self).tune(arguments, [&](const Trial &trial) {
    PyGILState_STATE state = PyGILState_Ensure();
    std::unique_ptr<PyGILState_STATE, void (*)(PyGILState_STATE *)> held(&state,
                                                                         [](auto *each) { PyGILState_Release(*each); });
    call(progress, fieldsOf(trial));
  }));
}

Object describeCall(PyObject *self, PyObject *arguments) {
  return describe(launcherOf(self).kernel, dictOf(arguments));
}
Object declare(PyObject *self, PyObject *arguments) { return declarations(launcherOf(self).kernel, dictOf(arguments)); }

std::string bytesOf(PyObject *bytes) {
  char *text = nullptr;
  if (PyBytes_AsStringAndSize(bytes, &text, nullptr) != 0)
    throw Raised();
  return text;
}

Object load(PyObject *, PyObject *positional) {
  PyObject *path = nullptr, *flags = nullptr;
  parse(positional, "OO!", &path, &PyTuple_Type, &flags);
  tilec::KernelFile file{kernels::list(), tilec::digestOf(tilec::buildIdentity())};
  if (path != Py_None) {
    std::string name = bytesOf(path);
    std::vector<std::string> words;
    for (Py_ssize_t index = 0; index < PyTuple_Size(flags); ++index)
      words.push_back(bytesOf(PyTuple_GetItem(flags, index)));
    file = withoutGil([&] { return tilec::loadKernelFile(name, words); });
  }
  std::vector<Object> entries;
  // No kernel is ever freed, since a captured graph may still run its code.
  for (const Kernel &kernel : file.kernels)
    entries.push_back(tupleOf(kernel.name(), Object::take(PyCapsule_New(new Kernel(kernel), kHandle, nullptr))));
  return tupleOf(entries, file.digest);
}

Object chooseDevice(PyObject *, PyObject *name) {
  std::optional<Device> device = name == Py_None ? std::nullopt : std::optional(Device(textOf(name)));
  std::optional<Device> earlier = std::exchange(chosenDevice, device);
  return earlier ? toPython(earlier->name()) : none();
}

Object synchronize(PyObject *, PyObject *name) {
  Device device(textOf(name));
  withoutGil([&] { device.synchronize(); });
  return none();
}

Object statistics(PyObject *, PyObject *name) {
  std::vector<Object> counts;
  for (const auto &[what, count] : Device(textOf(name)).statistics())
    counts.push_back(tupleOf(what, static_cast<int64_t>(count)));
  return toPython(counts);
}

Object allocate(PyObject *, PyObject *positional) {
  const char *device = nullptr, *type = nullptr;
  PyObject *shape = nullptr;
  parse(positional, "ssO!", &device, &type, &PyTuple_Type, &shape);
  return dlpack::allocate(Device(device), typeNamed(type), integersOf(shape));
}

Object exportAllocation(PyObject *, PyObject *positional) {
  PyObject *allocation = nullptr;
  int isVersioned = 0;
  parse(positional, "Op", &allocation, &isVersioned);
  return dlpack::capsuleOf(allocation, isVersioned);
}

Object needsNoDispatch(PyObject *, PyObject *values) {
  return Object::take(PyBool_FromLong(torch::needsNoDispatch(values)));
}

template <Object (*Function)(PyObject *, PyObject *)> constexpr PyMethodDef entry(const char *name, int form) {
  return {name, [](PyObject *self, PyObject *given) { return fromPython([&] { return Function(self, given); }); },
          form};
}

PyMethodDef methods[] = {entry<launch>("_launch", METH_VARARGS),
                         entry<launchWriting>("_launch_writing", METH_VARARGS), entry<prepare>("_prepare", METH_O),
                         entry<plan>("_plan", METH_O),
                         entry<tune>("_tune", METH_VARARGS),
                         entry<describeCall>("_describe", METH_O),
                         entry<declare>("_declarations", METH_O),
                         {}};

PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void *>(PyType_GenericNew)},
                       {Py_tp_init, reinterpret_cast<void *>(initialise)},
                       {Py_tp_dealloc, reinterpret_cast<void *>(deallocate)},
                       {Py_tp_call, reinterpret_cast<void *>(callKernel)},
                       {Py_tp_methods, methods},
                       {}};
PyType_Spec launcherType{"tile._native.Launcher", sizeof(LauncherObject), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                         slots};

PyMethodDef functions[] = {entry<load>("load", METH_VARARGS),
                           entry<chooseDevice>("choose_device", METH_O),
                           entry<synchronize>("synchronize", METH_O),
                           entry<statistics>("statistics", METH_O),
                           entry<allocate>("allocate", METH_VARARGS),
                           entry<exportAllocation>("export", METH_VARARGS),
                           
                           entry<needsNoDispatch>("needs_no_dispatch", METH_VARARGS),
                           {}};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "tile._native", nullptr, -1, functions};

} // namespace
} // namespace tile::python

PyMODINIT_FUNC PyInit__native() { // NOLINT(bugprone-reserved-identifier): Python chooses the name.
  using namespace tile::python;
  return fromPython([] {
    Object module = Object::take(PyModule_Create(&definition));
    if (PyModule_AddObjectRef(module, "Launcher", Object::take(PyType_FromSpec(&launcherType))) != 0)
      throw Raised();
    return module;
  });
}
