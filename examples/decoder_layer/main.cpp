// A decoding step of a quantised mixture-of-experts transformer: add and RMSNorm, projections, rotary embedding, paged
// attention, routing, and experts with SwiGLU.
#include "../example.h"
#include "layer.h"
#include "reference.h"

#include <cmath>

using namespace tile;

namespace {

/// FP8 by default, with NVFP4 experts. The second layer keeps its cache and its queries wide, and has an int8 output.
const Quantization quantization{.fallback = Format::fp8,
                                .choices = {{"gate_up", Format::nvfp4},
                                            {"down", Format::nvfp4},
                                            {"1.attention", Format::bf16},
                                            {"1.q_proj", Format::bf16},
                                            {"1.o_proj", Format::int8}}};

Weights random_weights(Device device) {
  auto matrix = [&](std::vector<std::int64_t> shape) {
    return random_array(device, f32, std::move(shape), -0.15, 0.15);
  };
  return {{"input_norm", random_array(device, f32, {hidden}, 0.5, 1.5)},
          {"post_norm", random_array(device, f32, {hidden}, 0.5, 1.5)},
          {"q_proj", matrix({heads * head_size, hidden})},
          {"k_proj", matrix({kv_heads * head_size, hidden})},
          {"v_proj", matrix({kv_heads * head_size, hidden})},
          {"o_proj", matrix({hidden, heads * head_size})},
          {"router", matrix({experts, hidden})},
          {"gate_up", matrix({experts, 2 * expert_size, hidden})},
          {"down", matrix({experts, hidden, expert_size})}};
}

Array tabulate(Device device, DType type, std::vector<std::int64_t> shape, const std::function<double(int)> &element) {
  Array array(device, type, std::move(shape));
  Vector values(array.size());
  for (int i = 0; i < std::ssize(values); ++i)
    values[i] = element(i);
  array.copy_from(values);
  return array;
}

Step first_step(Device device) {
  const int half = head_size / 2, capacity = pages_per_sequence * page_size;
  auto angle = [&](int i) { return floor_div(i, half) * std::pow(10000, -1.0 * (i % half) / half); };
  return {.x = random_array(device, f32, {batch, hidden}),
          .residual = random_array(device, f32, {batch, hidden}),
          .positions = tabulate(device, i32, {batch}, [](int b) { return b * 9; }),
          .lengths = tabulate(device, i32, {batch}, [](int b) { return b * 9 + 1; }),
          .page_table = tabulate(device, i32, {batch, pages_per_sequence},
                                 [](int i) { return i * 5 % (batch * pages_per_sequence); }),
          .cos = tabulate(device, f32, {capacity, half}, [&](int i) { return std::cos(angle(i)); }),
          .sin = tabulate(device, f32, {capacity, half}, [&](int i) { return std::sin(angle(i)); })};
}

/// Prints the norm of the error as a share of the norm of the answer, and gives whether that is within the limit.
bool check(const char *stage, const Array &found, double limit, const std::function<Vector(int)> &expected) {
  double error = 0, size = 0;
  for (int token = 0; token < batch; ++token) {
    Vector want = expected(token), got = row_of(found, token);
    for (int i = 0; i < hidden; ++i) {
      error += (got[i] - want[i]) * (got[i] - want[i]);
      size += want[i] * want[i];
    }
  }
  std::printf("  %-10s error %.1e\n", stage, std::sqrt(error / size));
  return std::sqrt(error / size) <= limit;
}

bool example(Device device) {
  Step step = first_step(device);
  bool right = true;
  for (int index : {0, 1}) {
    const bool is_fp8 = quantization.of(index, "attention") == Format::fp8;
    const float top = is_fp8 ? 1 / kv_scale : 1;
    auto random_cache = [&] {
      return random_array(device, is_fp8 ? f8e4m3 : bf16, {batch * pages_per_sequence, page_size, kv_heads, head_size},
                          -top, top);
    };
    Weights weights = random_weights(device);
    Cache cache{random_cache(), random_cache()};
    Result result = Layer(index, quantization, weights)(step, cache);

    // A small error can tip a later rounding, so the reference starts each stage from the layer's own last one.
    Reference reference{index, quantization, weights};
    std::printf("layer %d\n", index);
    right &= check("attention", result.attention, 1e-2, [&](int t) { return reference.attention(step, cache, t); });
    right &= check("residual", result.residual, 2e-3,
                   [&](int t) { return reference.residual(step, row_of(result.attention, t), t); });
    right &= check("experts", result.out, 1e-2, [&](int t) { return reference.out(row_of(result.residual, t)); });
    step.x = result.out;
    step.residual = result.residual;
  }
  return right;
}

} // namespace

int main(int argc, char **argv) { return run_example(argc, argv, example); }
