#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile gelu_by_erf(Tile x) { return 0.5 * x * (1 + erf(x * 0.7071067812)); }

Kernel linear_batch_norm_relu("linear_batch_norm_relu", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"});
  Tensor gain = input("gain", bf16, {"N"}), bias = input("bias", bf16, {"N"});
  Tile y = matmul(x, w, f32, {.b_trans = true});
  Tile centred = y - reduce_sum(y, 0) / dim("M");
  Tile variance = reduce_sum(centred * centred, 0) / dim("M");
  assemble(cast(max(centred * rsqrt(variance + 1e-5) * gain + bias, 0), bf16), output("out", bf16, {"M", "N"}));
});

Kernel sigmoid_mlp_logsumexp("sigmoid_mlp_logsumexp", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w1 = input("w1", bf16, {"F", "K"}), b1 = input("b1", bf16, {"F"});
  Tensor w2 = input("w2", bf16, {"N", "F"}), b2 = input("b2", bf16, {"N"});
  Tile hidden = cast(sigmoid(matmul(x, w1, f32, {.b_trans = true}) + b1), bf16);
  Tile y = matmul(hidden, w2, f32, {.b_trans = true}) + b2;
  Tile peak = reduce_max(y, 1);
  assemble(squeeze(peak + log(reduce_sum(exp(y - peak), 1)), 1), output("out", f32, {"M"}));
});

// N is a multiple of the pool's width.
Kernel linear_avg_pool_gelu_max("linear_avg_pool_gelu_max", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tensor out = output("out", bf16, {"M"}), partial = temporary(f32, {"M", ceil_div(dim("N"), 128)});
  const int pool = 16;
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile y = matmul(x[{{m, 128}, all}], w[{{n, 128}, all}], f32, {.b_trans = true}) + view(bias, {128}, {n});
      Tile means = squeeze(reduce_sum(reshape(fill_padding(y, 0), {128, 128 / pool, pool}), 2), 2) / pool;
      Tile inside = iota({1, 128 / pool}, 1) * pool + n < dim("N");
      assemble(reduce_max(where(inside, 2 * gelu_by_erf(means), -1e30), 1), {m, n / 128}, partial);
    }
  assemble(cast(squeeze(reduce_max(partial, 1), 1), bf16), out);
});

Kernel dora_merge("dora_merge", [] {
  Tensor w = input("w", bf16, {"N", "K"}), up = input("up", bf16, {"N", "R"}), down = input("down", bf16, {"R", "K"});
  Tensor magnitude = input("magnitude", bf16, {"N", 1}), out = output("out", bf16, {"N", "K"});
  Tile alpha = scalar("alpha", f32);
  for (Index n : loop(0, dim("N"), 64)) {
    Tile merged = w[{{n, 64}, all}] + alpha * matmul(up[{{n, 64}, all}], down, f32);
    Tile factor = magnitude[{{n, 64}, all}] * rsqrt(reduce_sum(merged * merged, 1));
    assemble(cast(merged * factor, bf16), {n, 0}, out);
  }
});

Kernel newton_schulz_step("newton_schulz_step", [] {
  Tensor x = input("x", bf16, {"B", "M", "N"});
  Tile gram = matmul(x, x, bf16, {.b_trans = true});
  Tile polynomial = cast(-4.775 * cast(gram, f32) + 2.0315 * matmul(gram, gram, f32), bf16);
  assemble(cast(3.4445 * cast(x, f32) + matmul(polynomial, x, f32), bf16), output("out", bf16, x.shape()));
});

// The decay is a running sum of the logarithms of the forget gates, so a difference spans the gates in between.
Kernel forgetting_attention("forgetting_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor decay = input("decay", f32, {"B", "H", "T"}), out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Tile queries = view(q, {128, width}, {b, h, m, 0}), own = unsqueeze(view(decay, {128}, {b, h, m}), 1);
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, min(m + 128, dim("T")), 128)) {
          Tile scores = matmul(queries, view(k, {128, width}, {b, h, n, 0}), f32, {.b_trans = true});
          scores = scores * (1 / std::sqrt(width)) + (own - view(decay, {128}, {b, h, n}));
          scores = where(iota({128, 1}, 0) + m >= iota({1, 128}, 1) + n, scores, -1e30);
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), view(v, {128, width}, {b, h, n, 0}), f32);
          peak = new_peak;
        }
        assemble(cast(sum / total, bf16), {b, h, m, 0}, out);
      }
});

// Each pixel P attends only to itself in the other frames F.
Kernel temporal_attention("temporal_attention", [] {
  Tensor q = input("q", f16, {"B", "F", "P", "H", "D"}), k = input("k", f16, q.shape()), v = input("v", f16, q.shape());
  Tensor out = output("out", f16, q.shape());
  const int frames = static_dim("F"), width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index p : loop(0, dim("P"), 1))
      for (Index h : loop(0, dim("H"), 1)) {
        auto of = [&](Tensor t) -> Tile { return t[{b, {0, frames}, drop(p), drop(h), all}]; };
        Tile scores = matmul(of(q), of(k), f32, {.b_trans = true}) * (1 / std::sqrt(width));
        Tile e = exp(scores - reduce_max(scores, 1));
        out[{b, {0, frames}, drop(p), drop(h), all}] = matmul(cast(e / reduce_sum(e, 1), f16), of(v), f16);
      }
});

// The N drafted tokens are the last in the cache. Each sees all before them, but of them only its ancestors.
Kernel draft_tree_attention("draft_tree_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "N", "D"}), k = input("k", bf16, {"B", "G", "T", "D"});
  Tensor v = input("v", bf16, k.shape()), ancestors = input("ancestors", boolean, {"N", "N"});
  Tensor out = output("out", bf16, q.shape());
  const int nodes = static_dim("N"), width = static_dim("D");
  Index past = dim("T") - nodes;
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Index g = h / (dim("H") / dim("G"));
      Tile queries = view(q, {nodes, width}, {b, h, 0, 0});
      Tile peak = full({nodes, 1}, -1e30, f32), total = full({nodes, 1}, 0, f32), sum = full({nodes, width}, 0, f32);
      auto scores_of = [&](Tile keys) { return matmul(queries, keys, f32, {.b_trans = true}) / std::sqrt(width); };
      auto absorb = [&](Tile scores, Tile values) {
        Tile new_peak = max(peak, reduce_max(scores, 1));
        Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
        total = total * fade + reduce_sum(weights, 1);
        sum = sum * fade + matmul(cast(weights, bf16), values, f32);
        peak = new_peak;
      };
      for (Index n : loop(0, past, 128))
        absorb(where(iota({1, 128}, 1) + n < past, scores_of(k[{b, g, {n, 128}, all}]), -1e30),
               v[{b, g, {n, 128}, all}]);
      absorb(where(ancestors, scores_of(k[{b, g, {past, nodes}, all}]), -1e30), v[{b, g, {past, nodes}, all}]);
      assemble(cast(sum / total, bf16), {b, h, 0, 0}, out);
    }
});

Kernel linear_top_8_router("linear_top_8_router", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"E", "K"});
  Tensor gates = output("gates", f32, {"M", 8}), experts = output("experts", i64, {"M", 8});
  for (Index m : loop(0, dim("M"), 128)) {
    auto [values, indices] = top_k(matmul(x[{{m, 128}, all}], w, f32, {.b_trans = true}), 8, 1);
    Tile e = exp(values - reduce_max(values, 1));
    assemble(e / reduce_sum(e, 1), {m, 0}, gates);
    assemble(indices, {m, 0}, experts);
  }
});

Kernel ngram_embedding_projection("ngram_embedding_projection", [] {
  Tensor hashes = input("hashes", i64, {"M", "H"}), table = input("table", bf16, {"V", "D"});
  Tensor w = input("w", bf16, {"N", "H", "D"}), out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 256)) {
      Tile sum = full({128, 256}, 0, f32);
      for (Index h : loop(0, dim("H"), 1)) {
        Tile rows = gather(table, hashes[{{m, 128}, drop(h)}], 0);
        sum += matmul(rows, w[{{n, 256}, drop(h), all}], f32, {.b_trans = true});
      }
      assemble(cast(sum, bf16), {m, n}, out);
    }
});

Kernel linear_gated_residual("linear_gated_residual", [] {
  Tensor x = input("x", bf16, {"B", "T", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tensor gate = input("gate", bf16, {"B", 1, "N"}), residual = input("residual", bf16, {"B", "T", "N"});
  Tile y = matmul(x, w, f32, {.b_trans = true}) + bias;
  assemble(cast(residual + gate * y, bf16), output("out", bf16, residual.shape()));
});

// A group's step is a small integer, so that its weights widen to 8 bits and the whole sum stays in integers.
Kernel w4a8_linear("w4a8_linear", [] {
  Tensor x = input("x", i8, {"M", "K"}), w = input("w", u4, {"N", "K"});
  Tensor steps = input("steps", i8, {"N", ceil_div(dim("K"), 128)}), zeros = input("zeros", i8, steps.shape());
  Tensor x_scale = input("x_scale", f32, {"M", 1}), w_scale = input("w_scale", f32, {"N"});
  Tensor out = output("out", f16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sum = full({128, 128}, 0, i32);
      for (Index k : loop(0, dim("K"), 128)) {
        Tile codes = cast(view(w, {128, 128}, {n, k}), i8);
        Tile wide = (codes - view(zeros, {128, 1}, {n, k / 128})) * view(steps, {128, 1}, {n, k / 128});
        sum += matmul(view(x, {128, 128}, {m, k}), wide, i32, {.b_trans = true});
      }
      assemble(cast(sum * view(x_scale, {128, 1}, {m, 0}) * view(w_scale, {128}, {n}), f16), {m, n}, out);
    }
});
