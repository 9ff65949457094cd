#include <tile/tile.h>

#include <cmath>
#include <utility>

using namespace tile;

// The scores are the products of C and B within a chunk, which all the heads share.
Kernel mamba_chunk_scan("mamba_chunk_scan", [] {
  Tensor x = input("x", bf16, {"C", "L", "H", "P"}), scores = input("scores", bf16, {"C", "L", "L"});
  Tensor readout = input("readout", bf16, {"C", "L", "N"}), states = input("states", bf16, {"C", "H", "P", "N"});
  Tensor dt = input("dt", f32, {"C", "H", "L"}), decay = input("decay", f32, {"C", "H", "L"});
  Tensor out = output("out", bf16, x.shape());
  for (Index c : loop(0, dim("C"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("L"), 64)) {
        Tile here = unsqueeze(decay[{c, h, {m, 64}}], 1);
        Tile sum = matmul(readout[{c, {m, 64}, all}], states[{c, h, all, all}], f32, {.b_trans = true}) * exp(here);
        for (Index n : loop(0, min(m + 64, dim("L")), 64)) {
          Tile weights = scores[{c, {m, 64}, {n, 64}}] * exp(here - decay[{c, h, {n, 64}}]) * dt[{c, h, {n, 64}}];
          weights = where(iota({64, 1}, 0) + m >= iota({1, 64}, 1) + n, weights, 0);
          sum += matmul(cast(weights, bf16), x[{c, {n, 64}, drop(h), all}], f32);
        }
        out[{c, {m, 64}, drop(h), all}] = cast(sum, bf16);
      }
});

// The strictly lower triangle that the gated delta rule inverts in each chunk.
Kernel delta_rule_key_products("delta_rule_key_products", [] {
  Tensor k = input("k", bf16, {"C", "L", "H", "D"}), beta = input("beta", f32, {"C", "L", "H"});
  Tensor decay = input("decay", f32, {"C", "L", "H"}), out = output("out", f32, {"C", "L", "H", "L"});
  const int length = static_dim("L");
  for (Index c : loop(0, dim("C"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Tile keys = k[{c, all, drop(h), all}], g = decay[{c, all, {h, 1}}];
      Tile products = matmul(keys, keys, f32, {.b_trans = true}) * beta[{c, all, {h, 1}}] * exp(g - transpose(g));
      out[{c, all, drop(h), all}] = where(iota({length, 1}, 0) > iota({1, length}, 1), products, 0);
    }
});

Kernel relu_linear_attention("relu_linear_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tile queries = max(q, 0), keys = max(k, 0);
  Tile state = matmul(keys, v, bf16, {.a_trans = true});
  Tile total = reduce_sum(queries * reduce_sum(keys, 2), 3);
  assemble(cast(matmul(queries, state, f32) / (total + 1e-6), bf16), output("out", bf16, q.shape()));
});

// As in T5, the scores are not scaled, and each distance has a bucket with a learned bias for each head.
Kernel bucketed_bias_attention("bucketed_bias_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor buckets = input("buckets", i32, {dim("T") * 2 - 1}), table = input("table", bf16, {"H", "K"});
  Tensor out = output("out", bf16, q.shape()), by_distance = temporary(bf16, {"H", dim("T") * 2 - 1});
  const int width = static_dim("D");
  assemble(gather(table, buckets, 1), by_distance);
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Tile queries = view(q, {128, width}, {b, h, m, 0});
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, dim("T"), 64)) {
          Tile distance = (iota({1, 64}, 1) + n) - (iota({128, 1}, 0) + m) + (dim("T") - 1);
          Tile bias = gather(view(by_distance, {1, all}, {h, 0}), distance, 1);
          Tile scores = matmul(queries, view(k, {64, width}, {b, h, n, 0}), f32, {.b_trans = true}) + bias;
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), view(v, {64, width}, {b, h, n, 0}), f32);
          peak = new_peak;
        }
        assemble(cast(sum / total, bf16), {b, h, m, 0}, out);
      }
});

Kernel grouped_conv_3x3("grouped_conv_3x3", [] {
  Tensor x = input("x", f16, {"N", "H", "W", "C"}), w = input("w", f16, {"C", 3, 3, "G"});
  Tensor out = output("out", f16, x.shape());
  const int group = static_dim("G");
  for (Index n : loop(0, dim("N"), 1))
    for (Index top : loop(0, dim("H"), 8))
      for (Index left : loop(0, dim("W"), 16))
        for (Index c : loop(0, dim("C"), group)) {
          Tile sum = full({128, group}, 0, f32);
          for (int dy = 0; dy < 3; ++dy)
            for (int dx = 0; dx < 3; ++dx) {
              Tile patch = fill_padding(view(x, {8, 16, group}, {n, top + dy - 1, left + dx - 1, c}), 0);
              sum += matmul(reshape(patch, {128, group}), w[{{c, group}, drop(dy), drop(dx), all}], f32,
                            {.b_trans = true});
            }
          assemble(reshape(cast(sum, f16), {8, 16, group}), {n, top, left, c}, out);
        }
});

// A frame sees itself and the two before it.
Kernel causal_conv_3d("causal_conv_3d", [] {
  Tensor x = input("x", bf16, {"T", "H", "W", "C"}), w = input("w", bf16, {"F", 3, 3, 3, "C"});
  Tensor bias = input("bias", bf16, {"F"}), out = output("out", bf16, {"T", "H", "W", "F"});
  for (Index t : loop(0, dim("T"), 1))
    for (Index y : loop(0, dim("H"), 1))
      for (Index left : loop(0, dim("W"), 128))
        for (Index f : loop(0, dim("F"), 128)) {
          Tile sum = full({128, 128}, 0, f32);
          for (Index tap : loop(0, 27, 1)) {
            Index dt = tap / 9, dy = tap / 3 % 3, dx = tap % 3;
            Tile line = fill_padding(view(x, {128, all}, {t + dt - 2, y + dy - 1, left + dx - 1, 0}), 0);
            Tile filters = fill_padding(w[{{f, 128}, drop(dt), drop(dy), drop(dx), all}], 0);
            sum += matmul(line, filters, f32, {.b_trans = true});
          }
          assemble(cast(sum + view(bias, {128}, {f}), bf16), {t, y, left, f}, out);
        }
});

// The tokens are sorted by expert.
Kernel expert_weight_grads("expert_weight_grads", [] {
  Tensor grad = input("grad", bf16, {"T", "N"}), x = input("x", bf16, {"T", "K"}), counts = input("counts", i32, {"E"});
  Tensor out = output("out", bf16, {"E", "N", "K"});
  for (auto [expert, start, size] : segments(counts))
    for (Index n : loop(0, dim("N"), 128))
      for (Index k : loop(0, dim("K"), 128)) {
        Tile sum = full({128, 128}, 0, f32);
        for (Index t : loop(0, size, 64))
          sum += matmul(view(grad, {64, 128}, {start + t, n}, {size - t, 128}),
                        view(x, {64, 128}, {start + t, k}, {size - t, 128}), f32, {.a_trans = true});
        assemble(cast(sum, bf16), {expert, n, k}, out);
      }
});

// The cross entropy and the dice loss of every predicted mask against every true one.
Kernel mask_matching_cost("mask_matching_cost", [] {
  Tensor logits = input("logits", bf16, {"B", "Q", "P"}), targets = input("targets", bf16, {"B", "G", "P"});
  Tile x = cast(logits, f32), p = cast(sigmoid(x), bf16);
  Tile softplus = reduce_sum(max(x, 0) + log(1 + exp(-abs(x))), 2);
  Tile entropy = (softplus - matmul(logits, targets, f32, {.b_trans = true})) / dim("P");
  Tile areas = reduce_sum(p, 2) + transpose(reduce_sum(targets, 2));
  Tile dice = 1 - (2 * matmul(p, targets, f32, {.b_trans = true}) + 1) / (areas + 1);
  assemble(entropy + dice, output("cost", f32, {"B", "Q", "G"}));
});

Kernel biaffine_label_scores("biaffine_label_scores", [] {
  Tensor dependents = input("dependents", bf16, {"B", "T", "D"}), heads = input("heads", bf16, {"B", "T", "D"});
  Tensor w = input("w", bf16, {"L", "D", "D"});
  Tile projected = matmul(unsqueeze(dependents, 1), w, bf16);
  assemble(matmul(projected, unsqueeze(heads, 1), bf16, {.b_trans = true}), output("out", bf16, {"B", "L", "T", "T"}));
});

// The mixer of an adaptive Fourier operator: two complex layers for each block of channels, then soft shrinkage.
Kernel complex_block_mlp("complex_block_mlp", [] {
  Tensor x = input("x", bf16, {2, "M", "G", "D"}), first = input("first", bf16, {2, "G", "D", "D"});
  Tensor second = input("second", bf16, first.shape()), out = output("out", bf16, x.shape());
  Tile threshold = scalar("threshold", f32);
  for (Index m : loop(0, dim("M"), 128))
    for (Index g : loop(0, dim("G"), 1)) {
      auto layer = [&](Tile re, Tile im, Tensor w) {
        Tile w_re = w[{0, g, all, all}], w_im = w[{1, g, all, all}];
        return std::pair(matmul(re, w_re, f32) - matmul(im, w_im, f32), matmul(re, w_im, f32) + matmul(im, w_re, f32));
      };
      auto [hidden_re, hidden_im] = layer(x[{0, {m, 128}, drop(g), all}], x[{1, {m, 128}, drop(g), all}], first);
      auto [re, im] = layer(cast(max(hidden_re, 0), bf16), cast(max(hidden_im, 0), bf16), second);
      out[{0, {m, 128}, drop(g), all}] = cast(re - clamp(re, -threshold, threshold), bf16);
      out[{1, {m, 128}, drop(g), all}] = cast(im - clamp(im, -threshold, threshold), bf16);
    }
});

// The attention that the last queries pay to each key, by which a cache is pruned.
Kernel key_importance("key_importance", [] {
  Tensor q = input("q", bf16, {"B", "H", "W", "D"}), k = input("k", bf16, {"B", "H", "S", "D"});
  Tensor out = output("out", f32, {"B", "H", "S"});
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Tile scores = matmul(q[{b, h, all, all}], k[{b, h, all, all}], f32, {.b_trans = true}) * (1 / std::sqrt(width));
      Tile e = exp(scores - reduce_max(scores, 1));
      assemble(reduce_sum(e / reduce_sum(e, 1), 0), {b, h, 0}, out);
    }
});

// Each token attends to its own list of keys, which its heads share.
Kernel selected_token_attention("selected_token_attention", [] {
  Tensor q = input("q", bf16, {"T", "H", "D"}), k = input("k", bf16, {"S", "D"}), v = input("v", bf16, {"S", "D"});
  Tensor selected = input("selected", i32, {"T", "K"}), out = output("out", bf16, q.shape());
  const int heads = static_dim("H"), width = static_dim("D");
  for (Index t : loop(0, dim("T"), 1)) {
    Tile peak = full({heads, 1}, -1e30, f32), total = full({heads, 1}, 0, f32), sum = full({heads, width}, 0, f32);
    for (Index n : loop(0, dim("K"), 64)) {
      Tile rows = selected[{t, {n, 64}}];
      Tile scores = matmul(q[{t, all, all}], gather(k, rows, 0), f32, {.b_trans = true}) * (1 / std::sqrt(width));
      Tile new_peak = max(peak, reduce_max(scores, 1));
      Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
      total = total * fade + reduce_sum(weights, 1);
      sum = sum * fade + matmul(cast(weights, bf16), gather(v, rows, 0), f32);
      peak = new_peak;
    }
    out[{t, all, all}] = cast(sum / total, bf16);
  }
});
