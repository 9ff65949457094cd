#pragma once

#include "model.h"

#include <optional>

/// One decoder layer. A step only queues launches: the host reads nothing, not even the routing.
class Layer {
public:
  Layer(int index, const Quantization &quantization, const Weights &weights);
  /// Also appends the new tokens to the cache.
  Result operator()(const Step &step, const Cache &cache) const;

private:
  struct Quantized {
    Format format;
    tile::Array values;
    std::optional<tile::Array> scales;
  };
  Quantized quantize(const tile::Array &x, Format format) const;

  tile::Array project(const tile::Kernel &kernel, const std::string &part, const tile::Array &x,
                      tile::Arguments arguments = {}) const;
  tile::Array attend(const tile::Array &x, const Step &step, const Cache &cache) const;
  tile::Array mix_experts(const tile::Array &x) const;

  Weights weights_;
  std::map<std::string, Quantized> linear_;
};
