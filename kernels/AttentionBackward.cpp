// The gradients of attention. Probabilities are computed again from the log-sum-exp, once by blocks of keys and once by
// blocks of queries, so that no sum is atomic and every run gives the same bits.
#include "kernels/AttentionScores.h"

#include <numbers>

namespace tile {
namespace {

/// A work item keeps one block on the chip, and walks the other axis in smaller ones.
constexpr int kKept = 128, kWalked = 64;

void attentionBackwardBody() {
  const int D = static_dim("D");
  Tensor q = input("q", any, {"B", "H", "S", D});
  const DType type = q.dtype();
  refuseUnless(isWideFloat(type),
               "argument 'q' has type " + std::string(name_of(type)) + ", but must be f32, f16 or bf16");
  Tensor k = input("k", type, {"B", "Hkv", "T", D}), v = input("v", type, k.shape());
  Tensor out = input("out", any, q.shape()), lse = input("lse", f32, {"B", "H", "S"});
  Tensor gradOut = input("grad_out", type, q.shape());
  const Visibility visibility;
  Tensor gradQ = output("grad_q", type, q.shape());
  Tensor gradK = output("grad_k", type, k.shape()), gradV = output("grad_v", type, k.shape());
  Index group = dim("H") / dim("Hkv");
  require_equal(group * dim("Hkv"), dim("H"), "the heads of 'q' must be a multiple of those of 'k'");

  const double scale = attentionScale(D);
  auto probabilities = [&](const Tile &products, const Tile &logSums) {
    return exp2(products * (scale * std::numbers::log2e) - logSums * std::numbers::log2e);
  };

  // For each query, the mean of its probabilities' gradients under those probabilities.
  Tensor means = temporary(f32, lse.shape());
  assemble(squeeze(reduce_sum(cast(out, f32) * cast(gradOut, f32), 3), 3), means);

  for (Index b : loop(0, dim("B")))
    for (Index keyHead : loop(0, dim("Hkv")))
      for (Index n : loop(0, dim("T"), kKept)) {
        Tile keys = view(k, {kKept, D}, {b, keyHead, n, 0}), values = view(v, {kKept, D}, {b, keyHead, n, 0});
        // With the keys' box from the start, the sums keep one box whichever of the loops are empty.
        Tile zeros = view(full({kKept, D}, 0, f32), {kKept, D}, {0, 0}, {dim("T") - n, D}), sumK = zeros, sumV = zeros;
        for (Index h : loop(keyHead * group, (keyHead + 1) * group))
          for (Index m : loop(visibility.firstQuery({n, kKept}), dim("S"), kWalked)) {
            Tile queries = view(q, {kWalked, D}, {b, h, m, 0}), grads = view(gradOut, {kWalked, D}, {b, h, m, 0});
            Tile p = probabilities(matmul(keys, queries, f32, {.b_trans = true}), view(lse, {kWalked}, {b, h, m}));
            p = visibility.hide(p, 0, b, h, {m, kWalked}, {n, kKept}, /*keyAxis=*/0);
            sumV += matmul(cast(p, type), grads, f32);
            Tile gradScores = p * (matmul(values, grads, f32, {.b_trans = true}) - view(means, {kWalked}, {b, h, m}));
            sumK += matmul(cast(gradScores, type), queries, f32);
          }
        assemble(cast(sumK * scale, type), {b, keyHead, n, 0}, gradK);
        assemble(cast(sumV, type), {b, keyHead, n, 0}, gradV);
      }

  for (Index b : loop(0, dim("B")))
    for (Index h : loop(0, dim("H")))
      for (Index m : loop(0, dim("S"), kKept)) {
        Tile queries = view(q, {kKept, D}, {b, h, m, 0}), grads = view(gradOut, {kKept, D}, {b, h, m, 0});
        Tile logSums = unsqueeze(view(lse, {kKept}, {b, h, m}), 1),
             mean = unsqueeze(view(means, {kKept}, {b, h, m}), 1);
        Tile sum = full({kKept, D}, 0, f32);
        for (Index n : loop(0, visibility.endOfKeys({m, kKept}), kWalked)) {
          Tile keys = view(k, {kWalked, D}, {b, h / group, n, 0}), values = view(v, {kWalked, D}, {b, h / group, n, 0});
          Tile p = probabilities(matmul(queries, keys, f32, {.b_trans = true}), logSums);
          p = visibility.hide(p, 0, b, h, {m, kKept}, {n, kWalked});
          sum += matmul(cast(p * (matmul(grads, values, f32, {.b_trans = true}) - mean), type), keys, f32);
        }
        assemble(cast(sum * scale, type), {b, h, m, 0}, gradQ);
      }
}

} // namespace

const Kernel kernels::attention_backward("attention_backward", attentionBackwardBody);

} // namespace tile
