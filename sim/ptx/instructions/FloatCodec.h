#pragma once

#include "sim/ptx/Floats.h"
#include "sim/ptx/instructions/Lanewise.h"

namespace tile::sim {

/// Reads and writes one float element as an instruction's modifiers ask.
struct FloatCodec {
  explicit FloatCodec(Type type) : type(elementOf(type)), format(formatOf(type)), bits(bitsOf(this->type)) {}

  /// Takes the rounding mode, .ftz, .sat, .relu and .satfinite.
  void acceptModifiers(Decoder &d) {
    rounding = Rounding(d.acceptOneOf({"rn", "rna", "rz", "rm", "rp"}).value_or(0));
    flushes = d.accept("ftz");
    clampsToUnit = d.accept("sat");
    relu = d.accept("relu");
    saturates = d.accept("satfinite");
  }

  /// Whether the host's own arithmetic in this type gives the same result.
  bool isPlain() const { return rounding == Rounding::NearestEven && !flushes && !clampsToUnit && !relu && !saturates; }

  double read(uint64_t code) const {
    code = lowBits(code, bits);
    if (flushes)
      code = format.flush(code);
    if (type == Type::F32 || type == Type::BF16)
      return std::bit_cast<float>(uint32_t(code << (32 - bits)));
    return format.decode(code);
  }

  uint64_t write(double value) const {
    if (clampsToUnit)
      value = value > 0 ? std::min(value, 1.0) : 0;
    if (relu && value <= 0)
      value = 0;
    uint64_t code = type == Type::F32 && rounding == Rounding::NearestEven && !saturates
                        ? toStorage(float(value))
                        : format.encode(value, rounding, saturates);
    return flushes ? format.flush(code) : code;
  }

  Type type;
  FloatFormat format;
  unsigned bits;
  Rounding rounding = Rounding::NearestEven;
  bool flushes = false, clampsToUnit = false, relu = false, saturates = false;
};

/// PTX's min and max: -0 is below +0, and a NaN loses to a number unless it is to be propagated.
template <class T> T floatExtreme(T a, T b, bool largest, bool propagatesNaN) {
  if (std::isnan(a) || std::isnan(b))
    return propagatesNaN == std::isnan(a) ? a : b;
  bool below = a < b || (a == b && std::bit_cast<StorageOf<T>>(a) > std::bit_cast<StorageOf<T>>(b));
  return below == largest ? b : a;
}

} // namespace tile::sim
