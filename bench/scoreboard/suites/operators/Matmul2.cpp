#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile gelu(Tile x) { return 0.5 * x * (1 + erf(x * std::sqrt(0.5))); }

static Tile elu_plus_one(Tile x) {
  Tile wide = cast(x, f32);
  return cast(where(wide > 0, wide + 1, exp(wide)), bf16);
}

Kernel bottleneck_adapter("bottleneck_adapter", [] {
  const int R = static_dim("R");
  Tensor x = input("x", bf16, {"M", "W"});
  Tensor down = input("down", bf16, {R, "W"}), down_bias = input("down_bias", bf16, {R});
  Tensor up = input("up", bf16, {"W", R}), up_bias = input("up_bias", bf16, {"W"});
  Tensor out = output("out", bf16, {"M", "W"});
  for (Index m : loop(0, dim("M"), 128)) {
    Tile rows = view(x, {128, all}, {m, 0});
    Tile hidden = cast(max(matmul(rows, down, f32, {.b_trans = true}) + down_bias, 0), bf16);
    assemble(cast(matmul(hidden, up, f32, {.b_trans = true}) + up_bias + rows, bf16), {m, 0}, out);
  }
});

Kernel convnext_mlp("convnext_mlp", [] {
  const int W = static_dim("W");
  Tensor x = input("x", bf16, {"M", W}), residual = input("residual", bf16, {"M", W});
  Tensor w1 = input("w1", bf16, {"H", W}), b1 = input("b1", bf16, {"H"});
  Tensor w2 = input("w2", bf16, {W, "H"}), b2 = input("b2", bf16, {W}), gamma = input("gamma", bf16, {W});
  Tensor out = output("out", bf16, {"M", W});
  for (Index m : loop(0, dim("M"), 128)) {
    Tile rows = view(x, {128, W}, {m, 0}), sum = full({128, W}, 0, f32);
    for (Index h : loop(0, dim("H"), 64)) {
      Tile hidden = gelu(matmul(rows, view(w1, {64, W}, {h, 0}), f32, {.b_trans = true}) + view(b1, {64}, {h}));
      sum += matmul(cast(hidden, bf16), view(w2, {W, 64}, {0, h}), f32, {.b_trans = true});
    }
    assemble(cast(view(residual, {128, W}, {m, 0}) + gamma * (sum + b2), bf16), {m, 0}, out);
  }
});

Kernel linear_add_layer_norm("linear_add_layer_norm", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tensor residual = input("residual", bf16, {"M", "N"});
  Tensor gamma = input("gamma", bf16, {"N"}), beta = input("beta", bf16, {"N"}), out = output("out", bf16, {"M", "N"});
  Tile y = matmul(x, w, f32, {.b_trans = true}) + bias + residual;
  Tile centred = y - reduce_sum(y, 1) / dim("N");
  Tile variance = reduce_sum(centred * centred, 1) / dim("N");
  assemble(cast(centred * rsqrt(variance + 1e-5) * gamma + beta, bf16), out);
});

Kernel colbert_max_sim("colbert_max_sim", [] {
  const int D = static_dim("D"), S = static_dim("S"), T = static_dim("T");
  Tensor queries = input("queries", bf16, {"Q", S, D}), documents = input("documents", bf16, {"N", T, D});
  Tensor scores = output("scores", f32, {"Q", "N"});
  for (Index q : loop(0, dim("Q"), 1))
    for (Index n : loop(0, dim("N"), 1)) {
      Tile similar = matmul(queries[{q, all, all}], documents[{n, all, all}], f32, {.b_trans = true});
      assemble(reduce_sum(reduce_max(similar, 1), 0), {q, n}, scores);
    }
});

Kernel geglu_down_projection("geglu_down_projection", [] {
  Tensor gate = input("gate", bf16, {"M", "H"}), up = input("up", bf16, {"M", "H"}), w = input("w", bf16, {"W", "H"});
  Tensor residual = input("residual", bf16, {"M", "W"}), out = output("out", bf16, {"M", "W"});
  Tile hidden = cast(gelu(cast(gate, f32)) * up, bf16);
  assemble(cast(matmul(hidden, w, f32, {.b_trans = true}) + residual, bf16), out);
});

Kernel sigmoid_attention("sigmoid_attention", [] {
  const int D = static_dim("D");
  Tensor q = input("q", bf16, {"B", "H", "S", D}), k = input("k", bf16, {"B", "H", "S", D});
  Tensor v = input("v", bf16, {"B", "H", "S", D}), out = output("out", bf16, {"B", "H", "S", D});
  Tile bias = scalar("bias", f32);
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("S"), 128)) {
        Tile queries = q[{b, h, {m, 128}, all}], sum = full({128, D}, 0, f32);
        for (Index n : loop(0, dim("S"), 128)) {
          Tile scores = matmul(queries, k[{b, h, {n, 128}, all}], f32, {.b_trans = true}) / std::sqrt(D);
          sum += matmul(cast(sigmoid(scores + bias), bf16), v[{b, h, {n, 128}, all}], f32);
        }
        out[{b, h, {m, 128}, all}] = cast(sum, bf16);
      }
});

Kernel text_cross_attention("text_cross_attention", [] {
  const int D = static_dim("D");
  Tensor q = input("q", bf16, {"B", "S", "H", D}), k = input("k", bf16, {"B", "T", "H", D});
  Tensor v = input("v", bf16, {"B", "T", "H", D}), out = output("out", bf16, {"B", "S", "H", D});
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("S"), 128)) {
        Tile queries = q[{b, {m, 128}, drop(h), all}];
        Tile scores = matmul(queries, k[{b, all, drop(h), all}], f32, {.b_trans = true}) / std::sqrt(D);
        Tile weights = exp(scores - reduce_max(scores, 1));
        Tile sum = matmul(cast(weights, bf16), v[{b, all, drop(h), all}], f32);
        out[{b, {m, 128}, drop(h), all}] = cast(sum / reduce_sum(weights, 1), bf16);
      }
});

// Each code stands for eight neighbouring weights of a row.
Kernel codebook_linear("codebook_linear", [] {
  Tensor x = input("x", bf16, {"M", "K"}), codes = input("codes", u8, {"N", dim("K") / 8});
  Tensor codebook = input("codebook", bf16, {256, 8}), scales = input("scales", bf16, {"N"});
  Tensor out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 32))
    for (Index n : loop(0, dim("N"), 64)) {
      Tile sum = full({32, 64}, 0, f32);
      for (Index k : loop(0, dim("K"), 128)) {
        Tile picks = reshape(cast(fill_padding(view(codes, {64, 16}, {n, k / 8}), 0), i32), {64 * 16});
        Tile weights = reshape(gather(codebook, picks, 0), {64, 128});
        sum += matmul(view(x, {32, 128}, {m, k}), weights, f32, {.b_trans = true});
      }
      assemble(cast(sum * view(scales, {64}, {n}), bf16), {m, n}, out);
    }
});

Kernel symmetric_gram("symmetric_gram", [] {
  Tensor x = input("x", bf16, {"N", "K"}), out = output("out", bf16, {"N", "N"});
  for (Index m : parallel_loop(0, dim("N"), 128))
    for (Index n : parallel_loop(0, m + 1, 128)) {
      Tile block = matmul(view(x, {128, all}, {m, 0}), view(x, {128, all}, {n, 0}), bf16, {.b_trans = true});
      assemble(block, {m, n}, out);
      when(n < m, [&] { assemble(transpose(block), {n, m}, out); });
    }
});

Kernel causal_linear_attention("causal_linear_attention", [] {
  const int D = static_dim("D");
  Tensor q = input("q", bf16, {"B", "H", "S", D}), k = input("k", bf16, {"B", "H", "S", D});
  Tensor v = input("v", bf16, {"B", "H", "S", D}), out = output("out", bf16, {"B", "H", "S", D});
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Tile state = full({D, D}, 0, f32), key_sum = full({1, D}, 0, f32);
      for (Index t : loop(0, dim("S"), 64)) {
        Tile queries = elu_plus_one(q[{b, h, {t, 64}, all}]), keys = elu_plus_one(k[{b, h, {t, 64}, all}]);
        Tile values = v[{b, h, {t, 64}, all}];
        Tile scores = where(iota({64, 1}, 0) >= iota({1, 64}, 1), matmul(queries, keys, f32, {.b_trans = true}), 0);
        Tile sum = matmul(cast(scores, bf16), values, f32) + matmul(queries, cast(state, bf16), f32);
        Tile total = reduce_sum(scores, 1) + reduce_sum(queries * key_sum, 1);
        out[{b, h, {t, 64}, all}] = cast(sum / total, bf16);
        state += matmul(keys, values, f32, {.a_trans = true});
        key_sum += reduce_sum(keys, 0);
      }
    }
});

Kernel dynamic_fp8_linear("dynamic_fp8_linear", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", f8e4m3, {"N", "K"}), w_scale = input("w_scale", f32, {"N"});
  Tensor out = output("out", bf16, {"M", "N"});
  Tile wide = cast(x, f32);
  Tile x_scale = max(reduce_max(abs(wide), 1), 1e-12) / 448;
  Tile y = matmul(cast(wide / x_scale, f8e4m3), w, f32, {.b_trans = true});
  assemble(cast(y * x_scale * w_scale, bf16), out);
});

// Images have their channels first and their pixels flat. The batch norm is folded into `scale` and `shift`.
Kernel pointwise_conv_add_relu("pointwise_conv_add_relu", [] {
  Tensor x = input("x", bf16, {"B", "C", "P"}), w = input("w", bf16, {"F", "C"});
  Tensor scale = input("scale", bf16, {"F", 1}), shift = input("shift", bf16, {"F", 1});
  Tensor residual = input("residual", bf16, {"B", "F", "P"}), out = output("out", bf16, {"B", "F", "P"});
  for (Index b : loop(0, dim("B"), 1))
    for (Index f : loop(0, dim("F"), 128))
      for (Index p : loop(0, dim("P"), 128)) {
        Tile y = matmul(w[{{f, 128}, all}], x[{b, all, {p, 128}}], f32);
        y = y * scale[{{f, 128}, all}] + shift[{{f, 128}, all}] + residual[{b, {f, 128}, {p, 128}}];
        out[{b, {f, 128}, {p, 128}}] = cast(max(y, 0), bf16);
      }
});
