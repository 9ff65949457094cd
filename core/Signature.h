#pragma once

#include "core/Expr.h"
#include "tile/dtype.h"

namespace tile::core {

enum class Role : uint8_t { Input, Output, InOut, Scalar };

/// How a logical matrix [R, C] is stored.
enum class Storage : uint8_t {
  Plain,            ///< As it is, at any rank.
  Nz,               ///< [C/C0, R/16, 16, C0]; see nzColumns.
  Paired,           ///< [R, ceil(C/2), 2]
  PairedTransposed, ///< [ceil(C/2), R, 2]
  Chunks128x4,      ///< Flat: (r, c) is at (r/128 * ceil(C/4) + c/4) * 512 + r%32 * 16 + r%128/32 * 4 + c%4.
};

/// C0 of the NZ layout: 32 bytes of elements, and at least 16 of them.
inline int64_t nzColumns(DType type) { return bit_width(type) >= 16 ? 16 : 256 / bit_width(type); }

struct Parameter {
  std::string name;
  Role role = Role::Input;
  DType type = DType::f32;
  std::vector<Expr> shape; ///< Logical, over the named sizes.
  Storage storage = Storage::Plain;

  int storedRank() const {
    return storage == Storage::Plain         ? static_cast<int>(shape.size())
           : storage == Storage::Nz          ? 4
           : storage == Storage::Chunks128x4 ? 1
                                             : 3;
  }
};

/// A relation between sizes that is checked before each launch.
struct Requirement {
  Expr lhs, rhs;
  bool atMost = false; ///< lhs <= rhs; otherwise lhs == rhs.
  std::string what;    ///< Such as "gemm.cpp:12: the operands of matmul must agree in K".
};

/// What a kernel takes. Compiled code receives it as a **frame** of 64-bit slots, in this order:
///  - each named size;
///  - for each parameter, a tensor's address and then its stride, in elements, along each stored axis; or a scalar's
///    value (a float as the bits of an f32, anything else as an integer);
///  - the address of each of the artifact's temporaries.
struct Signature {
  std::string kernel;
  std::vector<std::string> sizes;
  std::vector<Parameter> parameters;
  std::vector<Requirement> requirements;
  /// The sizes along which the kernel reduces. Their bounds go further, since a row that fits is read only once.
  std::vector<int> reducedSizes;
  /// Those of inner axes, in a kernel with no matmul. Their bounds start lower, since few channels are the usual case.
  std::vector<int> innerSizes;
  /// For each size, the greatest power of two that the kernel divides it by, or 16; or 4 for a side of an image,
  /// since the product of two such is aligned. Variants tell whether that is exact.
  std::vector<int> divisors;
  /// The integer scalars that the bounds of loops depend on, by parameter. Variants tell their ordinary values apart.
  std::vector<int> loopScalars;

  /// The first slot of a parameter. One past the last parameter gives the slot of the first temporary.
  int slotOf(size_t parameter) const {
    int slot = static_cast<int>(sizes.size());
    for (size_t i = 0; i < parameter; ++i)
      slot += 1 + parameters[i].storedRank();
    return slot;
  }
};

/// What compiled code may assume of a tensor argument, in terms of its stored axes.
struct TensorFacts {
  /// An axis whose stride is 1, or -1. The last such axis longer than 1 if there is one, else the last of length 1.
  int contiguousAxis = -1;
  /// There is a contiguous axis; the address and every other stride are multiples of 16 bytes; those strides are
  /// positive and under 2^40 bytes; every size is in [1, 2^30].
  bool aligned = false;
  /// The address is a multiple of 16 bytes.
  bool alignedAddress = false;
  /// Row-major with no gaps.
  bool dense = false;
  bool operator==(const TensorFacts &) const = default;
};

/// The bound of an ordinary size or scalar. No product of two such wraps.
constexpr int64_t kOrdinaryBound = int64_t{1} << 30;
/// That of a reduced size which is too long for one hardware tile, but short enough for one core to sweep.
constexpr int64_t kLongRowBound = int64_t{1} << 16;
/// That of a longer one, such as a vocabulary, which a cluster can sweep, and which takes few passes to sort.
constexpr int64_t kVeryLongRowBound = int64_t{1} << 20;

/// What compiled code may assume of a named size, or of an integer scalar.
struct IndexFacts {
  /// A number that its magnitude does not pass, or 0. For a call's size it is the least power of two from 64 to 256,
  /// or from 4 for an inner size, and past that kOrdinaryBound. If the size is reduced, they go on to 1024, in steps of
  /// that to 8192, and in powers of two from kLongRowBound to kVeryLongRowBound.
  int64_t bound = 0;
  /// For a size, that of the signature or 16, or the elements in 16 bytes of a row that long, if it divides it; else 1.
  int64_t divisor = 1;
  bool positive = false;
  bool operator==(const IndexFacts &) const = default;
};

/// One of the bounded set of cases that a kernel is compiled for. When it is empty, nothing is assumed.
struct Variant {
  std::vector<IndexFacts> sizes;       ///< One for each named size.
  std::vector<TensorFacts> parameters; ///< One for each parameter; a scalar's is unused.
  std::vector<IndexFacts> scalars;     ///< One for each of the signature's `loopScalars`.
  bool operator==(const Variant &) const = default;

  /// For any tensors that are neither empty nor huge, and likewise any scalars.
  static Variant ordinary(const Signature &signature) {
    constexpr IndexFacts facts{.bound = kOrdinaryBound, .positive = true};
    return {std::vector(signature.sizes.size(), facts), std::vector<TensorFacts>(signature.parameters.size()),
            std::vector(signature.loopScalars.size(), facts)};
  }
};

} // namespace tile::core
