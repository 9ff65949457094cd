#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile gelu_by_tanh(Tile x) { return 0.5 * x * (1 + tanh(0.7978845608 * x * (1 + 0.044715 * x * x))); }

static void add_to_online_softmax(Tile scores, Tile values, Tile &peak, Tile &total, Tile &sum) {
  Tile new_peak = max(peak, reduce_max(scores, 1));
  Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
  total = total * fade + reduce_sum(weights, 1);
  sum = sum * fade + matmul(cast(weights, bf16), values, f32);
  peak = new_peak;
}

Kernel token_mixing_mlp("token_mixing_mlp", [] {
  Tensor x = input("x", bf16, {"B", "T", "C"}), out = output("out", bf16, x.shape());
  Tensor w1 = input("w1", bf16, {"H", "T"}), b1 = input("b1", bf16, {"H", 1});
  Tensor w2 = input("w2", bf16, {"T", "H"}), b2 = input("b2", bf16, {"T", 1});
  const int tokens = static_dim("T");
  for (Index b : loop(0, dim("B"), 1))
    for (Index c : loop(0, dim("C"), 64)) {
      Tile columns = view(x, {tokens, 64}, {b, 0, c}), sum = full({tokens, 64}, 0, f32);
      for (Index h : loop(0, dim("H"), 128)) {
        Tile hidden = gelu_by_tanh(matmul(w1[{{h, 128}, all}], columns, f32) + b1[{{h, 128}, all}]);
        sum += matmul(w2[{all, {h, 128}}], cast(hidden, bf16), f32);
      }
      assemble(cast(sum + b2 + columns, bf16), {b, 0, c}, out);
    }
});

Kernel latent_query_projection("latent_query_projection", [] {
  Tensor x = input("x", bf16, {"M", "K"}), down = input("down", bf16, {"R", "K"}), gain = input("gain", bf16, {"R"});
  Tensor up = input("up", bf16, {"N", "R"}), out = output("out", bf16, {"M", "N"});
  Tensor latent = temporary(bf16, {"M", "R"});
  Tile narrow = matmul(x, down, f32, {.b_trans = true});
  assemble(cast(narrow * rsqrt(reduce_sum(narrow * narrow, 1) / dim("R") + 1e-6) * gain, bf16), latent);
  assemble(matmul(latent, up, bf16, {.b_trans = true}), out);
});

Kernel classifier_softmax("classifier_softmax", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tensor out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 64)) {
    Tile logits = matmul(view(x, {64, all}, {m, 0}), w, f32, {.b_trans = true}) + bias;
    Tile e = exp(logits - reduce_max(logits, 1));
    assemble(cast(e / reduce_sum(e, 1), bf16), {m, 0}, out);
  }
});

Kernel point_features_max_pool("point_features_max_pool", [] {
  Tensor x = input("x", f16, {"B", "P", "K"}), w = input("w", f16, {"N", "K"});
  Tensor scale = input("scale", f16, {"N"}), shift = input("shift", f16, {"N"}), out = output("out", f16, {"B", "N"});
  for (Index b : loop(0, dim("B"), 1))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile weights = view(w, {128, all}, {n, 0}), best = full({1, 128}, 0, f32);
      for (Index p : loop(0, dim("P"), 128)) {
        Tile y = matmul(view(x, {128, all}, {b, p, 0}), weights, f32, {.b_trans = true});
        best = max(best, reduce_max(y * view(scale, {128}, {n}) + view(shift, {128}, {n}), 0));
      }
      assemble(cast(best, f16), {b, n}, out);
    }
});

Kernel modulated_norm_linear("modulated_norm_linear", [] {
  Tensor x = input("x", bf16, {"B", "T", "K"}), scale = input("scale", bf16, {"B", 1, "K"});
  Tensor shift = input("shift", bf16, {"B", 1, "K"}), w = input("w", bf16, {"N", "K"});
  Tensor bias = input("bias", bf16, {"N"}), out = output("out", bf16, {"B", "T", "N"});
  Tile centred = cast(x, f32) - reduce_sum(x, 2) / dim("K");
  Tile normalized = centred * rsqrt(reduce_sum(centred * centred, 2) / dim("K") + 1e-6);
  Tile modulated = cast(normalized * (1 + cast(scale, f32)) + shift, bf16);
  assemble(cast(matmul(modulated, w, f32, {.b_trans = true}) + bias, bf16), out);
});

Kernel differential_attention("differential_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", 2, "T", "D"}), k = input("k", bf16, q.shape());
  Tensor v = input("v", bf16, {"B", "H", "T", "E"}), out = output("out", bf16, v.shape());
  Tile balance = scalar("balance", f32);
  const int width = static_dim("D"), value_width = static_dim("E");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 64)) {
        Tile first = q[{b, h, 0, {m, 64}, all}], second = q[{b, h, 1, {m, 64}, all}];
        Tile peak1 = full({64, 1}, -1e30, f32), total1 = full({64, 1}, 0, f32), sum1 = full({64, value_width}, 0, f32);
        Tile peak2 = peak1, total2 = total1, sum2 = sum1;
        for (Index n : loop(0, min(m + 64, dim("T")), 64)) {
          Tile values = v[{b, h, {n, 64}, all}], visible = iota({64, 1}, 0) + m >= iota({1, 64}, 1) + n;
          Tile scores1 = matmul(first, k[{b, h, 0, {n, 64}, all}], f32, {.b_trans = true}) / std::sqrt(width);
          Tile scores2 = matmul(second, k[{b, h, 1, {n, 64}, all}], f32, {.b_trans = true}) / std::sqrt(width);
          add_to_online_softmax(where(visible, scores1, -1e30), values, peak1, total1, sum1);
          add_to_online_softmax(where(visible, scores2, -1e30), values, peak2, total2, sum2);
        }
        assemble(cast(sum1 / total1 - balance * sum2 / total2, bf16), {b, h, m, 0}, out);
      }
});

// Every query sees the whole prefix, and the rest is causal. All heads share the keys and the values.
Kernel prefix_multi_query_attention("prefix_multi_query_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, {"B", 1, "T", "D"});
  Tensor v = input("v", bf16, k.shape()), prefixes = input("prefixes", i32, {"B"});
  Tensor out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Index prefix = read_index(prefixes, {b});
        Tile queries = view(q, {128, width}, {b, h, m, 0});
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, min(max(m + 128, prefix), dim("T")), 64)) {
          Tile scores = matmul(queries, view(k, {64, width}, {b, 0, n, 0}), f32, {.b_trans = true}) / std::sqrt(width);
          Tile key = iota({1, 64}, 1) + n, visible = key < prefix || key <= iota({128, 1}, 0) + m;
          add_to_online_softmax(where(visible, scores, -1e30), view(v, {64, width}, {b, 0, n, 0}), peak, total, sum);
        }
        assemble(cast(sum / total, bf16), {b, h, m, 0}, out);
      }
});

// A neighbour of -1 is an empty voxel.
Kernel submanifold_sparse_conv("submanifold_sparse_conv", [] {
  Tensor features = input("features", f16, {"P", "C"}), neighbours = input("neighbours", i32, {"P", "K"});
  Tensor w = input("w", f16, {"K", "C", "F"}), out = output("out", f16, {"P", "F"});
  for (Index p : loop(0, dim("P"), 128))
    for (Index f : loop(0, dim("F"), 128)) {
      Tile sum = full({128, 128}, 0, f32);
      for (Index tap : loop(0, dim("K"), 1))
        sum += matmul(gather(features, neighbours[{{p, 128}, drop(tap)}], 0), w[{tap, all, {f, 128}}], f32);
      assemble(cast(sum, f16), {p, f}, out);
    }
});

// Multiplies each token by the Kronecker product of the two factors.
Kernel kronecker_transform("kronecker_transform", [] {
  Tensor x = input("x", bf16, {"T", "A", "B"}), left = input("left", bf16, {"A", "A"});
  Tensor right = input("right", bf16, {"B", "B"}), out = output("out", bf16, x.shape());
  for (Index t : loop(0, dim("T"), 1))
    out[{t, all, all}] = matmul(left, matmul(x[{t, all, all}], right, bf16), bf16);
});

Kernel lora_factor_grads("lora_factor_grads", [] {
  Tensor x = input("x", bf16, {"M", "K"}), grad = input("grad", bf16, {"M", "N"});
  Tensor a = input("a", bf16, {"R", "K"}), b = input("b", bf16, {"N", "R"});
  Tensor grad_a = output("grad_a", bf16, {"R", "K"}), grad_b = output("grad_b", bf16, {"N", "R"});
  Tile narrow = matmul(x, a, bf16, {.b_trans = true}), grad_narrow = matmul(grad, b, bf16);
  assemble(matmul(grad_narrow, x, bf16, {.a_trans = true}), grad_a);
  assemble(matmul(grad, narrow, bf16, {.a_trans = true}), grad_b);
});

Kernel int8_linear_with_outliers("int8_linear_with_outliers", [] {
  Tensor x = input("x", i8, {"M", "K"}), w = input("w", i8, {"N", "K"});
  Tensor x_scale = input("x_scale", f32, {"M", 1}), w_scale = input("w_scale", f32, {"N"});
  Tensor x_outliers = input("x_outliers", f16, {"M", "O"}), w_outliers = input("w_outliers", f16, {"N", "O"});
  Tensor out = output("out", f16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sum = full({128, 128}, 0, i32);
      for (Index k : loop(0, dim("K"), 128))
        sum += matmul(view(x, {128, 128}, {m, k}), view(w, {128, 128}, {n, k}), i32, {.b_trans = true});
      Tile y = cast(sum, f32) * view(x_scale, {128, 1}, {m, 0}) * view(w_scale, {128}, {n});
      y += matmul(x_outliers[{{m, 128}, all}], w_outliers[{{n, 128}, all}], f32, {.b_trans = true});
      assemble(cast(y, f16), {m, n}, out);
    }
});

// A stride of 2 and a padding of 1, so that each of the four phases of the output has 2x2 taps.
Kernel conv_transpose_4x4("conv_transpose_4x4", [] {
  Tensor x = input("x", bf16, {"N", "H", "W", "C"}), w = input("w", bf16, {"C", 4, 4, "F"});
  Tensor out = output("out", bf16, {"N", 2 * dim("H"), 2 * dim("W"), "F"});
  Tensor phases = reshape(out, {"N", "H", 2, "W", 2, "F"});
  const int channels = static_dim("C");
  for (Index n : loop(0, dim("N"), 1))
    for (Index top : loop(0, dim("H"), 4))
      for (Index left : loop(0, dim("W"), 32))
        for (Index f : loop(0, dim("F"), 128))
          for (Index py : loop(0, 2, 1))
            for (Index px : loop(0, 2, 1)) {
              Tile sum = full({128, 128}, 0, f32);
              for (int i = 0; i < 2; ++i)
                for (int j = 0; j < 2; ++j) {
                  Tile patch = fill_padding(view(x, {4, 32, channels}, {n, top + py - i, left + px - j, 0}), 0);
                  Tile taps = w[{all, drop(1 - py + 2 * i), drop(1 - px + 2 * j), {f, 128}}];
                  sum += matmul(reshape(patch, {128, channels}), fill_padding(taps, 0), f32);
                }
              phases[{n, {top, 4}, drop(py), {left, 32}, drop(px), {f, 128}}] = reshape(cast(sum, bf16), {4, 32, 128});
            }
});
