#include "reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace {

/// To the nearest value of a float format, with ties to even.
double round_to(double value, int mantissa_bits, int least_exponent, double largest) {
  double step = std::ldexp(1, std::max(value == 0 ? 0 : std::ilogb(value), least_exponent) - mantissa_bits);
  return std::clamp(std::nearbyint(value / step) * step, -largest, largest);
}

double to_bf16(double value) { return round_to(value, 7, -126, 3e38); }
double to_fp8(double value) { return round_to(value, 3, -6, 448); }

/// What a row stands for once it is quantised.
Vector quantized(Vector row, Format format) {
  size_t size = format == Format::nvfp4 ? 16 : row.size();
  for (size_t first = 0; first < row.size(); first += size) {
    std::span block(&row[first], size);
    double top = std::abs(std::ranges::max(block, {}, [](double value) { return std::abs(value); }));
    double scale = format == Format::nvfp4 ? to_fp8(top / 6 / global_scale) * global_scale
                                           : top / (format == Format::int8 ? 127 : 448);
    for (double &value : block) {
      if (format == Format::bf16 || scale == 0)
        value = scale == 0 ? 0 : to_bf16(value);
      else if (format == Format::nvfp4)
        value = round_to(value / scale, 1, 0, 6) * scale;
      else
        value = (format == Format::int8 ? std::nearbyint(value / scale) : to_fp8(value / scale)) * scale;
    }
  }
  return row;
}

double dot(const double *a, const double *b, size_t size) { return std::inner_product(a, a + size, b, 0.0); }

Vector sum_of(Vector a, const Vector &b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}

Vector rotated(const Vector &x, const Step &step, int position) {
  const int half = head_size / 2;
  Vector c = row_of(step.cos, position, half), s = row_of(step.sin, position, half), result = x;
  for (size_t i = 0; i < x.size(); ++i)
    result[i] = x[i] * c[i % half] + (i % head_size < half ? -x[i + half] : x[i - half]) * s[i % half];
  return result;
}

} // namespace

Vector row_of(const tile::Array &array, int index, int width) {
  return array.as_strided({width}, {1}, index * width).to_vector<double>();
}

Vector Reference::linear(const std::string &part, const Vector &x, int expert) const {
  const tile::Array &w = weights.at(part);
  const int depth = static_cast<int>(x.size()), rows = static_cast<int>(w.shape()[w.rank() - 2]);
  Format format = quantization.of(index, part);
  Vector input = quantized(x, format), result(rows);
  for (int n = 0; n < rows; ++n)
    result[n] = dot(input.data(), quantized(row_of(w, expert * rows + n, depth), format).data(), depth);
  return result;
}

Vector Reference::norm(Vector x, const std::string &weight) const {
  double scale = 1 / std::sqrt(dot(x.data(), x.data(), hidden) / hidden + 1e-6);
  std::ranges::transform(x, row_of(weights.at(weight), 0), x.begin(),
                         [&](double a, double b) { return a * b * scale; });
  return x;
}

Vector Reference::attention(const Step &step, const Cache &cache, int token) const {
  const int position = step.positions.to_vector<int>()[token];
  const bool is_fp8 = quantization.of(index, "attention") == Format::fp8;
  Vector x = norm(sum_of(row_of(step.x, token), row_of(step.residual, token)), "input_norm");
  Vector q = quantized(rotated(linear("q_proj", x), step, position), Format::bf16);

  auto history = [&](const tile::Array &slots, Vector newest) {
    std::vector<Vector> rows;
    Vector pages = row_of(step.page_table, token, pages_per_sequence);
    for (int t = 0; t < position; ++t)
      rows.push_back(
          row_of(slots, static_cast<int>(pages[t / page_size]) * page_size + t % page_size, kv_heads * head_size));
    for (double &value : newest)
      value = is_fp8 ? to_fp8(value / kv_scale) : to_bf16(value);
    rows.push_back(newest);
    return rows;
  };
  std::vector<Vector> keys = history(cache.keys, rotated(linear("k_proj", x), step, position));
  std::vector<Vector> values = history(cache.values, linear("v_proj", x));

  const double unit = is_fp8 ? kv_scale : 1;
  Vector result(hidden);
  for (int i = 0; i < hidden; ++i) {
    const int head = i / head_size, shared = head / (heads / kv_heads) * head_size;
    double total = 0;
    for (int t = 0; t <= position; ++t) {
      double weight = std::exp(dot(&q[head * head_size], &keys[t][shared], head_size) * unit / std::sqrt(head_size));
      total += weight;
      result[i] += weight * values[t][shared + i % head_size] * unit;
    }
    result[i] /= total;
  }
  return result;
}

Vector Reference::residual(const Step &step, const Vector &attention, int token) const {
  return sum_of(sum_of(row_of(step.x, token), row_of(step.residual, token)), linear("o_proj", attention));
}

Vector Reference::out(const Vector &residual) const {
  Vector x = norm(residual, "post_norm"), result(hidden);
  std::vector<std::pair<double, int>> choices(experts);
  for (int expert = 0; expert < experts; ++expert)
    choices[expert] = {std::exp(dot(x.data(), row_of(weights.at("router"), expert).data(), hidden)), expert};
  std::ranges::sort(choices, std::greater());
  choices.resize(experts_per_token);
  double total = 0;
  for (auto [weight, expert] : choices)
    total += weight;

  for (auto [weight, expert] : choices) {
    Vector both = linear("gate_up", x, expert), inner(expert_size);
    for (int i = 0; i < expert_size; ++i)
      inner[i] = both[i] / (1 + std::exp(-both[i])) * both[expert_size + i];
    Vector y = linear("down", inner, expert);
    for (int i = 0; i < hidden; ++i)
      result[i] += y[i] * weight / total;
  }
  return result;
}
