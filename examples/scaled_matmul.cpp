// An MXFP8 matmul, with and without a bias: its error against double precision, and its speed.
#include "example.h"

#include <chrono>
#include <cmath>

using namespace tile;

const Kernel mx_matmul("mx_matmul", [] {
  Tensor a = input("a", f8e4m3, {"M", "K"});
  Tensor b = input("b", f8e4m3, {"N", "K"});
  Tensor sa = input("scale_a", f8e8m0, {"M", ceil_div(a.dim(1), 32)});
  Tensor sb = input("scale_b", f8e8m0, {"N", ceil_div(a.dim(1), 32)});
  Tensor bias = given("bias") ? input("bias", f32, {"N"}) : Tensor();
  Tensor out = output("out", f32, {"M", "N"});

  for (Index m : loop(0, out.dim(0), 128))
    for (Index n : loop(0, out.dim(1), 256)) {
      Tile c = scaled_mm(view(a, {128, all}, {m, 0}), view(b, {256, all}, {n, 0}), f32, view(sa, {128, all}, {m, 0}),
                         view(sb, {256, all}, {n, 0}), {.b_trans = true});
      if (given("bias"))
        c += view(bias, {256}, {n});
      assemble(c, {m, n}, out);
    }
});

/// The mean of as many launches as fit in a quarter of a second.
double seconds_per_launch(const PreparedLaunch &launch, Device device) {
  for (int count = 1;; count *= 2) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i)
      launch();
    device.synchronize();
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (seconds > 0.25)
      return seconds / count;
  }
}

bool example(Device device) {
  const bool is_gpu = device.name().starts_with("cuda"), is_real = is_gpu || device.name() == "cpu";
  const std::int64_t size = is_gpu ? 4096 : is_real ? 1024 : 160, blocks = size / 32;
  Array a = random_array(device, f8e4m3, {size, size}, -8, 8), b = random_array(device, f8e4m3, {size, size}, -8, 8);
  Array scale_a = random_array(device, f8e8m0, {size, blocks}, 0.1, 2),
        scale_b = random_array(device, f8e8m0, {size, blocks}, 0.1, 2);
  Array bias = random_array(device, f32, {size}, -100, 100), out(device, f32, {size, size});
  const auto x = a.to_vector<float>(), w = b.to_vector<float>(), biases = bias.to_vector<float>();
  const auto sx = scale_a.to_vector<float>(), sw = scale_b.to_vector<float>();

  bool right = true;
  for (bool with_bias : {false, true}) {
    Arguments arguments{{"a", a}, {"b", b}, {"scale_a", scale_a}, {"scale_b", scale_b}, {"out", out}};
    if (with_bias)
      arguments.emplace_back("bias", bias);
    PreparedLaunch launch = mx_matmul.prepare(arguments);
    launch();

    // One element of each row and column, as a share of the sum of its terms' magnitudes.
    const auto found = out.to_vector<float>();
    double error = 0;
    for (std::int64_t m = 0; m < size; ++m) {
      std::int64_t n = m * 37 % size;
      double sum = with_bias ? biases[n] : 0, magnitude = std::abs(sum);
      for (std::int64_t k = 0; k < size; ++k) {
        double term = 1.0 * x[m * size + k] * sx[m * blocks + k / 32] * w[n * size + k] * sw[n * blocks + k / 32];
        sum += term;
        magnitude += std::abs(term);
      }
      double own = std::abs(found[m * size + n] - sum) / magnitude;
      right &= own <= 0x1p-16;
      error = std::max(error, own);
    }

    std::printf("MXFP8 %lld^3 %-13s error %.1e", static_cast<long long>(size),
                with_bias ? "with bias:" : "without bias:", error);
    if (is_real) {
      double seconds = seconds_per_launch(launch, device);
      std::printf(", %.0f us, %.4g TFLOP/s", seconds * 1e6, 2 * std::pow(size, 3) / seconds / 1e12);
    }
    std::puts("");
  }
  return right;
}

int main(int argc, char **argv) { return run_example(argc, argv, example); }
