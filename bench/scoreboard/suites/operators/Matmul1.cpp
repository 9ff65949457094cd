#include <tile/tile.h>

#include <cmath>

using namespace tile;

Kernel lora_linear("lora_linear", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"});
  Tensor down = input("down", bf16, {"R", "K"}), up = input("up", bf16, {"N", "R"});
  Tensor out = output("out", bf16, {"M", "N"});
  Tile low = matmul(x, down, bf16, {.b_trans = true});
  Tile y = matmul(x, w, f32, {.b_trans = true}) + scalar("alpha", f32) * matmul(low, up, f32, {.b_trans = true});
  assemble(cast(y, bf16), out);
});

Kernel swiglu_mlp("swiglu_mlp", [] {
  Tensor x = input("x", bf16, {"M", "W"});
  Tensor w_gate = input("w_gate", bf16, {"H", "W"}), w_up = input("w_up", bf16, {"H", "W"});
  Tensor w_down = input("w_down", bf16, {"W", "H"}), out = output("out", bf16, {"M", "W"});
  Tensor hidden = temporary(bf16, {"M", "H"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index h : loop(0, dim("H"), 128)) {
      Tile rows = view(x, {128, all}, {m, 0});
      Tile gate = matmul(rows, view(w_gate, {128, all}, {h, 0}), f32, {.b_trans = true});
      Tile up = matmul(rows, view(w_up, {128, all}, {h, 0}), f32, {.b_trans = true});
      assemble(cast(gate * sigmoid(gate) * up, bf16), {m, h}, hidden);
    }
  assemble(matmul(hidden, w_down, bf16, {.b_trans = true}), out);
});

Kernel linear_cross_entropy("linear_cross_entropy", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"V", "K"}), target = input("target", i64, {"M"});
  Tensor loss = output("loss", f32, {"M"});
  for (Index m : loop(0, dim("M"), 64)) {
    Tile rows = view(x, {64, all}, {m, 0}), wanted = unsqueeze(view(target, {64}, {m}), 1);
    Tile peak = full({64, 1}, -3e38, f32), total = full({64, 1}, 0, f32), picked = full({64, 1}, 0, f32);
    for (Index v : loop(0, dim("V"), 256)) {
      Tile logits = matmul(rows, view(w, {256, all}, {v, 0}), f32, {.b_trans = true});
      Tile new_peak = max(peak, reduce_max(logits, 1));
      total = total * exp(peak - new_peak) + reduce_sum(exp(logits - new_peak), 1);
      picked += reduce_sum(where(iota({1, 256}, 1) + v == wanted, logits, 0), 1);
      peak = new_peak;
    }
    assemble(squeeze(peak + log(total) - picked, 1), {m}, loss);
  }
});

Kernel kmeans_assign("kmeans_assign", [] {
  Tensor points = input("points", bf16, {"N", "D"}), centroids = input("centroids", bf16, {"C", "D"});
  Tensor nearest = output("nearest", i64, {"N"});
  Tile wide = cast(centroids, f32);
  Tile distances = transpose(reduce_sum(wide * wide, 1)) - 2 * matmul(points, centroids, f32, {.b_trans = true});
  assemble(squeeze(argmin(distances, 1), 1), nearest);
});

Kernel rms_norm_linear("rms_norm_linear", [] {
  Tensor x = input("x", bf16, {"M", "K"}), gamma = input("gamma", bf16, {"K"}), w = input("w", bf16, {"N", "K"});
  Tensor out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128)) {
    Tile rows = cast(view(x, {128, all}, {m, 0}), f32);
    Tile normed = cast(rows * rsqrt(reduce_sum(rows * rows, 1) / dim("K") + 1e-6) * gamma, bf16);
    for (Index n : loop(0, dim("N"), 256))
      assemble(matmul(normed, view(w, {256, all}, {n, 0}), bf16, {.b_trans = true}), {m, n}, out);
  }
});

Kernel alibi_attention("alibi_attention", [] {
  const int D = static_dim("D");
  Tensor q = input("q", bf16, {"B", "H", "S", D}), k = input("k", bf16, {"B", "H", "S", D});
  Tensor v = input("v", bf16, {"B", "H", "S", D}), slopes = input("slopes", f32, {"H"});
  Tensor out = output("out", bf16, {"B", "H", "S", D});
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("S"), 128)) {
        Tile queries = q[{b, h, {m, 128}, all}], slope = view(slopes, {1}, {h});
        Tile peak = full({128, 1}, -3e38, f32), total = full({128, 1}, 0, f32), sum = full({128, D}, 0, f32);
        for (Index n : loop(0, min(m + 128, dim("S")), 128)) {
          Tile ahead = (iota({1, 128}, 1) + n) - (iota({128, 1}, 0) + m);
          Tile scores = matmul(queries, k[{b, h, {n, 128}, all}], f32, {.b_trans = true}) / std::sqrt(D);
          scores = where(ahead <= 0, scores + slope * cast(ahead, f32), -INFINITY);
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), v[{b, h, {n, 128}, all}], f32);
          peak = new_peak;
        }
        out[{b, h, {m, 128}, all}] = cast(sum / total, bf16);
      }
});

Kernel gqa_decode("gqa_decode", [] {
  const int D = static_dim("D"), G = static_dim("G");
  Tensor q = input("q", bf16, {"B", "H", G, D});
  Tensor k = input("k", bf16, {"B", "H", "T", D}), v = input("v", bf16, {"B", "H", "T", D});
  Tensor out = output("out", bf16, {"B", "H", G, D});
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Tile queries = q[{b, h, all, all}];
      Tile peak = full({G, 1}, -3e38, f32), total = full({G, 1}, 0, f32), sum = full({G, D}, 0, f32);
      for (Index t : loop(0, dim("T"), 128)) {
        Tile scores = matmul(queries, k[{b, h, {t, 128}, all}], f32, {.b_trans = true}) / std::sqrt(D);
        Tile new_peak = max(peak, reduce_max(scores, 1));
        Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
        total = total * fade + reduce_sum(weights, 1);
        sum = sum * fade + matmul(cast(weights, bf16), v[{b, h, {t, 128}, all}], f32);
        peak = new_peak;
      }
      out[{b, h, all, all}] = cast(sum / total, bf16);
    }
});

Kernel nf4_linear("nf4_linear", [] {
  Tensor x = input("x", bf16, {"M", "K"}), codes = input("codes", u4, {"N", "K"});
  Tensor absmax = input("absmax", f32, {"N", ceil_div(dim("K"), 64)}), levels = input("levels", f32, {16});
  Tensor out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sum = full({128, 128}, 0, f32);
      for (Index k : loop(0, dim("K"), 64)) {
        Tile values = gather(unsqueeze(levels, 0), cast(view(codes, {128, 64}, {n, k}), i32), 1);
        Tile weights = cast(values * view(absmax, {128, 1}, {n, k / 64}), bf16);
        sum += matmul(view(x, {128, 64}, {m, k}), weights, f32, {.b_trans = true});
      }
      assemble(cast(sum, bf16), {m, n}, out);
    }
});

// Both operands are zero above the diagonal, so only the blocks of K from n to m count.
Kernel lower_triangular_product("lower_triangular_product", [] {
  Tensor a = input("a", bf16, {"N", "N"}), b = input("b", bf16, {"N", "N"}), out = output("out", bf16, {"N", "N"});
  for (Index m : loop(0, dim("N"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sum = full({128, 128}, 0, f32);
      for (Index k : loop(n, min(m + 128, dim("N")), 64))
        sum += matmul(view(a, {128, 64}, {m, k}), view(b, {64, 128}, {k, n}), f32);
      assemble(cast(sum, bf16), {m, n}, out);
    }
});

Kernel linear_weight_grad("linear_weight_grad", [] {
  Tensor x = input("x", bf16, {"T", "K"}), grad_y = input("grad_y", bf16, {"T", "N"});
  Tensor grad_w = output("grad_w", bf16, {"N", "K"}), grad_bias = output("grad_bias", bf16, {"N"});
  assemble(matmul(grad_y, x, bf16, {.a_trans = true}), grad_w);
  assemble(cast(squeeze(reduce_sum(grad_y, 0), 0), bf16), grad_bias);
});

Kernel int8_linear("int8_linear", [] {
  Tensor x = input("x", i8, {"M", "K"}), w = input("w", i8, {"N", "K"});
  Tensor x_scale = input("x_scale", f32, {"M", 1}), w_scale = input("w_scale", f32, {"N"});
  Tensor bias = input("bias", bf16, {"N"}), out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sum = full({128, 128}, 0, i32);
      for (Index k : loop(0, dim("K"), 128))
        sum += matmul(view(x, {128, 128}, {m, k}), view(w, {128, 128}, {n, k}), i32, {.b_trans = true});
      Tile y = cast(sum, f32) * view(x_scale, {128, 1}, {m, 0}) * view(w_scale, {128}, {n}) + view(bias, {128}, {n});
      assemble(cast(y, bf16), {m, n}, out);
    }
});

Kernel dilated_conv1d("dilated_conv1d", [] {
  const int taps = static_dim("taps"), dilation = option("dilation", 1);
  Tensor x = input("x", bf16, {"B", "L", "C"}), w = input("w", bf16, {"F", taps, "C"});
  Tensor bias = input("bias", bf16, {"F"}), out = output("out", bf16, {"B", "L", "F"});
  for (Index b : loop(0, dim("B"), 1))
    for (Index l : loop(0, dim("L"), 128))
      for (Index f : loop(0, dim("F"), 128)) {
        Tile sum = full({128, 128}, 0, f32);
        for (int tap = 0; tap < taps; ++tap) {
          Tile shifted = fill_padding(x[{b, {l + (tap - taps / 2) * dilation, 128}, all}], 0);
          sum += matmul(shifted, w[{{f, 128}, drop(tap), all}], f32, {.b_trans = true});
        }
        Tile y = sum + view(bias, {128}, {f});
        out[{b, {l, 128}, {f, 128}}] = cast(where(y > 0, y, 0.1 * y), bf16);
      }
});
