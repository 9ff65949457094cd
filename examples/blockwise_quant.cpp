// Quantises to int8 with a scale for each block. The last block is short, and the kernel needs no code for that.
#include "example.h"

#include <cmath>

using namespace tile;

constexpr int block = 256;

const Kernel quantize_blocks("quantize_blocks", [] {
  Tensor x = input("x", f32, {"N"}), q = output("q", i8, {"N"});
  Tensor scales = output("scales", f32, {ceil_div(dim("N"), block)});

  for (Index i : loop(0, scales.dim(0))) {
    Tile values = x[{{i * block, block}}];
    Tile top = reduce_max(abs(values), 0), scale = where(top == 0, 1, top / 127);
    q[{{i * block, block}}] = cast(values / scale, i8);
    scales[{i}] = scale;
  }
});

bool example(Device device) {
  const int count = 100'000;
  Array x = random_array(device, f32, {count}, -3, 3);
  Array q(device, i8, {count}), scales(device, f32, {ceil_div(count, block)});
  quantize_blocks({{"x", x}, {"q", q}, {"scales", scales}});

  const auto values = x.to_vector<double>(), codes = q.to_vector<double>(), steps = scales.to_vector<double>();
  std::vector<double> tops(steps.size());
  for (int i = 0; i < count; ++i)
    tops[i / block] = std::max(tops[i / block], std::abs(values[i]));
  int wrong = 0;
  for (int i = 0; i < count; ++i) {
    double step = tops[i / block] / 127;
    wrong += !(std::abs(steps[i / block] / step - 1) < 1e-6 && std::abs(codes[i] - values[i] / step) < 0.5001);
  }
  std::printf("%d of %d elements are wrong\n", wrong, count);
  return wrong == 0;
}

int main(int argc, char **argv) { return run_example(argc, argv, example); }
