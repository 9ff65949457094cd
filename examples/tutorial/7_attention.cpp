// Assigning to a tile in a loop carries it to the next iteration, which is all that an online softmax needs.
#include "tutorial.h"

using namespace tile;

const Kernel attend("attend", [] {
  const int D = static_dim("D");
  Tensor q = input("q", bf16, {"S", D}), k = input("k", bf16, {"T", D}), v = input("v", bf16, {"T", D});
  Tensor out = output("out", f32, {"S", D});
  for (Index m : loop(0, dim("S"), 128)) {
    Tile queries = view(q, {128, D}, {m, 0});
    Tile peak = full({128, 1}, -3e38, f32), total = full({128, 1}, 0, f32), sum = full({128, D}, 0, f32);
    for (Index n : loop(0, dim("T"), 128)) {
      Tile scores = matmul(queries, view(k, {128, D}, {n, 0}), f32, {.b_trans = true}) / std::sqrt(D);
      Tile new_peak = max(peak, reduce_max(scores, 1));
      Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
      total = total * fade + reduce_sum(weights, 1);
      sum = sum * fade + matmul(cast(weights, bf16), view(v, {128, D}, {n, 0}), f32);
      peak = new_peak;
    }
    assemble(sum / total, {m, 0}, out);
  }
});

bool lesson(Device device) {
  Array q = random_array(device, bf16, {5, 16}, -3, 3), k = random_array(device, bf16, {150, 16}, -3, 3);
  Array v = random_array(device, bf16, {150, 16}), out(device, f32, {5, 16});
  attend({{"q", q}, {"k", k}, {"v", v}, {"out", out}});

  Host hq(q), hk(k), hv(v);
  return matches(out, 0x1p-8, [&](int s, int d) {
    auto weight = [&](int t) { return std::exp(sum_to(16, [&](int i) { return hq(s, i) * hk(t, i); }) / 4); };
    return sum_to(150, [&](int t) { return weight(t) * hv(t, d); }) / sum_to(150, weight);
  });
}

int main(int argc, char **argv) { return run_example(argc, argv, lesson); }
