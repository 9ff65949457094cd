#pragma once

#include "model.h"

using Vector = std::vector<double>;

/// The same layer in plain C++ and double precision, a token at a time. It rounds where the layer quantises.
struct Reference {
  int index;
  const Quantization &quantization;
  const Weights &weights;

  /// Reads only the earlier tokens from the cache.
  Vector attention(const Step &step, const Cache &cache, int token) const;
  Vector residual(const Step &step, const Vector &attention, int token) const;
  Vector out(const Vector &residual) const;

private:
  Vector linear(const std::string &part, const Vector &x, int expert = 0) const;
  Vector norm(Vector x, const std::string &weight) const;
};

/// Row `index` of an array taken as rows of that width.
Vector row_of(const tile::Array &array, int index, int width = hidden);
