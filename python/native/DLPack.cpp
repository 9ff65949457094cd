#include "python/native/DLPack.h"

#include "runtime/Internals.h"

#include <algorithm>
#include <array>

namespace tile::python::dlpack {
namespace {

constexpr int32_t kCpu = 1, kCuda = 2;
constexpr int64_t kLegacyDefaultStream = 1;
constexpr uint64_t kReadOnly = 1, kIsCopied = 2, kIsPadded = 4;

struct Tensor {
  void *data;
  int32_t deviceType, deviceNumber, rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *shape, *strides;
  uint64_t byteOffset;
};

struct Legacy {
  static constexpr const char *kName = "dltensor";
  Tensor tensor;
  void *context;
  void (*deleter)(Legacy *);
};

struct Versioned {
  static constexpr const char *kName = "dltensor_versioned";
  uint32_t major = 1, minor = 1;
  void *context;
  void (*deleter)(Versioned *);
  uint64_t flags;
  Tensor tensor;
};

struct TypeCode {
  DType type;
  uint8_t code;
};
constexpr std::array<TypeCode, 13> kTypeCodes{{{i4, 0},
                                               {i8, 0},
                                               {i32, 0},
                                               {i64, 0},
                                               {u8, 1},
                                               {f16, 2},
                                               {f32, 2},
                                               {bf16, 4},
                                               {boolean, 6},
                                               {f8e4m3, 10},
                                               {f8e5m2, 12},
                                               {f8e8m0, 14},
                                               {f4e2m1, 17}}};

template <typename Managed> Managed *contentsOf(PyObject *capsule) {
  return PyCapsule_IsValid(capsule, Managed::kName)
             ? static_cast<Managed *>(PyCapsule_GetPointer(capsule, Managed::kName))
             : nullptr;
}

void readTensor(const Tensor &tensor, uint64_t flags, View &view) {
  const auto *known = std::ranges::find_if(kTypeCodes, [&](const TypeCode &each) {
    return each.code == tensor.code && bit_width(each.type) == tensor.bits;
  });
  bool isPairs = tensor.bits == 4 && tensor.lanes == 2;
  if (known == kTypeCodes.end() || (flags & kIsPadded) || (tensor.lanes != 1 && !isPairs))
    throw Error("Tile has no DLPack type of code " + std::to_string(tensor.code) + " with " +
                std::to_string(tensor.lanes) + " x " + std::to_string(tensor.bits) + " bits");
  view.address = static_cast<std::byte *>(tensor.data) + tensor.byteOffset;
  view.type = isPairs ? u8 : known->type;
  view.shape.assign(tensor.shape, tensor.shape + tensor.rank);
  if (tensor.strides)
    view.strides.assign(tensor.strides, tensor.strides + tensor.rank);
  else
    view.strides = runtime::ArrayState(nullptr, view.type, view.shape, {}).strides;
  view.takeAs(known->type);
}

constexpr const char *kAllocation = "tile.Array";

const Array &arrayOf(PyObject *allocation) {
  const auto *array = static_cast<const Array *>(PyCapsule_GetPointer(allocation, kAllocation));
  if (!array)
    throw Raised();
  return *array;
}

std::pair<int32_t, int32_t> placeOf(const Array &array) {
  std::string name = array.device().name();
  return name == "cpu" ? std::pair(kCpu, 0) : std::pair(kCuda, std::stoi(name.substr(name.find(':') + 1)));
}

template <typename Managed> Object exported(const Array &array) {
  auto *managed = new Managed();
  managed->context = new Array(array);
  managed->deleter = [](Managed *self) {
    delete static_cast<Array *>(self->context);
    delete self;
  };
  auto [deviceType, deviceNumber] = placeOf(array);
  managed->tensor = {.data = array.data(),
                     .deviceType = deviceType,
                     .deviceNumber = deviceNumber,
                     .rank = array.rank(),
                     .code = std::ranges::find(kTypeCodes, array.dtype(), &TypeCode::type)->code,
                     .bits = static_cast<uint8_t>(bit_width(array.dtype())),
                     .lanes = 1,
                     .shape = array.shape().data(),
                     .strides = array.strides().data()};
  // A consumer that takes the tensor renames the capsule, and calls the deleter itself.
  return Object::take(PyCapsule_New(managed, Managed::kName, [](PyObject *capsule) {
    if (auto *untaken = contentsOf<Managed>(capsule))
      untaken->deleter(untaken);
  }));
}

} // namespace

bool isProducer(PyObject *value) { return !PyType_Check(value) && PyObject_HasAttrString(value, "__dlpack__"); }

View viewOf(PyObject *producer, void *stream) {
  static PyObject *request = imported("tile._tensors", "dlpack_capsule"), *getDevice = interned("__dlpack_device__");
  std::vector<int64_t> place = integersOf(callMethod(producer, getDevice));
  if (place.at(0) != kCpu && place[0] != kCuda)
    throw Error("its DLPack device type is " + std::to_string(place[0]) + ", but it must be on cpu or cuda");
  int64_t handle = stream ? reinterpret_cast<intptr_t>(stream) : kLegacyDefaultStream;
  // The capsule is kept rather than consumed, so its own destructor releases the tensor.
  View view{.library = Library::DLPack,
            .tensor = Object::share(producer),
            .memory = call(request, producer, place[0] == kCuda ? toPython(handle) : none()),
            .device = place[0] == kCuda ? cudaDevice(place.at(1)) : hostDevice()};
  if (const auto *managed = contentsOf<Versioned>(view.memory)) {
    if (managed->major != 1)
      throw Error("it has DLPack version " + std::to_string(managed->major) + ", and Tile reads version 1");
    readTensor(managed->tensor, managed->flags, view);
    view.whyReadOnly = managed->flags & kReadOnly   ? "is read-only"
                       : managed->flags & kIsCopied ? "is exported as a copy"
                                                    : nullptr;
  } else if (const auto *legacy = contentsOf<Legacy>(view.memory)) {
    readTensor(legacy->tensor, 0, view);
    view.whyReadOnly = "may be immutable, as JAX's arrays are: its library's DLPack is older than 1.0 and cannot say. "
                       "Leave it out, and it is made";
  } else {
    throw Error("its __dlpack__ gave no DLPack capsule");
  }
  return view;
}

Object allocate(Device device, DType type, std::vector<int64_t> shape) {
  return Object::take(PyCapsule_New(new Array(device, type, std::move(shape)), kAllocation,
                                    [](PyObject *allocation) { delete &arrayOf(allocation); }));
}

Object capsuleOf(PyObject *allocation, bool isVersioned) {
  return isVersioned ? exported<Versioned>(arrayOf(allocation)) : exported<Legacy>(arrayOf(allocation));
}

} // namespace tile::python::dlpack
