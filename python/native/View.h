#pragma once

#include "python/native/Interpreter.h"
#include "tile/array.h"

#include <optional>

namespace tile::python {

enum class Library : uint8_t { Torch, NumPy, DLPack };

/// Another library's tensor as Tile sees it. Shapes and strides count elements, for the 4-bit types too.
struct View {
  Library library;
  /// The caller's object, without any `Bits` around it.
  nb::object tensor;
  /// Keeps the memory alive, whatever becomes of the tensor.
  nb::object memory;
  /// Nothing for a tensor that is only described.
  std::optional<Device> device;
  void *address = nullptr;
  DType type = f32;
  std::vector<int64_t> shape, strides;
  /// Why a kernel may not write to it, or null.
  const char *whyReadOnly = nullptr;

  /// Makes its bits elements of a type that is no wider.
  void takeAs(DType other);
  Array array() const;
};

Device hostDevice();
Device cudaDevice(int64_t number);

DType typeNamed(std::string_view name);

/// Tile's type for one of PyTorch's or NumPy's. A pair of FP4 values counts as `f4e2m1`.
DType typeOf(nb::handle theirs);

} // namespace tile::python
