#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile gelu_by_erf(Tile x) { return 0.5 * x * (1 + erf(x * 0.7071067812)); }

Kernel radiance_field_mlp("radiance_field_mlp", [] {
  Tensor x = input("x", f16, {"M", "K"}), first = input("first", f16, {"W", "K"});
  Tensor hidden = input("hidden", f16, {"L", "W", "W"}), last = input("last", f16, {"N", "W"});
  Tensor out = output("out", f16, {"M", "N"});
  const int layers = static_dim("L"), width = static_dim("W");
  for (Index m : loop(0, dim("M"), 128)) {
    Tile h = cast(max(matmul(view(x, {128, all}, {m, 0}), first, f32, {.b_trans = true}), 0), f16);
    for (int layer = 0; layer < layers; ++layer)
      h = cast(max(matmul(h, view(hidden, {width, width}, {layer, 0, 0}), f32, {.b_trans = true}), 0), f16);
    assemble(matmul(h, last, f16, {.b_trans = true}), {m, 0}, out);
  }
});

Kernel low_rank_cross_layer("low_rank_cross_layer", [] {
  Tensor x0 = input("x0", bf16, {"B", "D"}), x = input("x", bf16, {"B", "D"});
  Tensor down = input("down", bf16, {"R", "D"}), up = input("up", bf16, {"D", "R"}), bias = input("bias", bf16, {"D"});
  Tile narrow = matmul(x, down, bf16, {.b_trans = true});
  Tile crossed = matmul(narrow, up, f32, {.b_trans = true}) + bias;
  assemble(cast(x0 * crossed + x, bf16), output("out", bf16, {"B", "D"}));
});

Kernel linear_head_rms_norm("linear_head_rms_norm", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), gain = input("gain", bf16, {"D"});
  Tensor out = output("out", bf16, {"M", "N"});
  const int head = static_dim("D");
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), head)) {
      Tile y = matmul(view(x, {128, all}, {m, 0}), view(w, {head, all}, {n, 0}), f32, {.b_trans = true});
      assemble(cast(y * rsqrt(reduce_sum(y * y, 1) / head + 1e-6) * gain, bf16), {m, n}, out);
    }
});

// Image i matches text i and no other.
Kernel pairwise_sigmoid_loss("pairwise_sigmoid_loss", [] {
  Tensor images = input("images", bf16, {"N", "D"}), texts = input("texts", bf16, {"N", "D"});
  Tile logits = matmul(images, texts, f32, {.b_trans = true}) * scalar("scale", f32) + scalar("bias", f32);
  Tile against = where(iota({"N", 1}, 0) == iota({1, "N"}, 1), -logits, logits);
  Tile losses = max(against, 0) + log(1 + exp(-abs(against)));
  assemble(squeeze(reduce_sum(losses, 1), 1), output("loss", f32, {"N"}));
});

Kernel batch_norm_relu_pointwise_conv("batch_norm_relu_pointwise_conv", [] {
  Tensor x = input("x", f16, {"N", "C", "H", "W"}), w = input("w", f16, {"F", "C"});
  Tensor scale = input("scale", f16, {"C", 1}), shift = input("shift", f16, {"C", 1});
  Tensor out = output("out", f16, {"N", "F", "H", "W"});
  Index pixels = dim("H") * dim("W");
  Tensor from = reshape(x, {"N", "C", pixels}), to = reshape(out, {"N", "F", pixels});
  for (Index n : loop(0, dim("N"), 1))
    for (Index f : loop(0, dim("F"), 128))
      for (Index p : loop(0, pixels, 128)) {
        Tile sum = full({128, 128}, 0, f32);
        for (Index c : loop(0, dim("C"), 64)) {
          Tile block = cast(from[{n, {c, 64}, {p, 128}}], f32);
          Tile active = max(block * scale[{{c, 64}, all}] + shift[{{c, 64}, all}], 0);
          sum += matmul(w[{{f, 128}, {c, 64}}], cast(active, f16), f32);
        }
        assemble(cast(sum, f16), {n, f, p}, to);
      }
});

Kernel sliding_window_softcap_attention("sliding_window_softcap_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, {"B", "G", "T", "D"});
  Tensor v = input("v", bf16, {"B", "G", "T", "D"}), out = output("out", bf16, q.shape());
  Index window = scalar_index("window");
  const int width = static_dim("D");
  const double cap = 50;
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Index g = h / (dim("H") / dim("G"));
        Tile queries = view(q, {128, width}, {b, h, m, 0});
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(max(m - window + 1, 0) / 128 * 128, min(m + 128, dim("T")), 128)) {
          Tile scores = matmul(queries, view(k, {128, width}, {b, g, n, 0}), f32, {.b_trans = true});
          Tile behind = (iota({128, 1}, 0) + m) - (iota({1, 128}, 1) + n);
          scores = where(behind >= 0 && behind < window, cap * tanh(scores * (1 / (cap * std::sqrt(width)))), -1e30);
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), view(v, {128, width}, {b, g, n, 0}), f32);
          peak = new_peak;
        }
        assemble(cast(sum / total, bf16), {b, h, m, 0}, out);
      }
});

// All the rows R of a pair representation share one bias.
Kernel gated_triangle_attention("gated_triangle_attention", [] {
  Tensor q = input("q", bf16, {"R", "S", "H", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor gate = input("gate", bf16, q.shape()), bias = input("bias", bf16, {"H", "S", "S"});
  Tensor out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (Index r : loop(0, dim("R"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("S"), 64)) {
        Tile scores = matmul(q[{r, {m, 64}, drop(h), all}], k[{r, all, drop(h), all}], f32, {.b_trans = true});
        scores = scores * (1 / std::sqrt(width)) + bias[{h, {m, 64}, all}];
        Tile e = exp(scores - reduce_max(scores, 1));
        Tile mixed = matmul(cast(e, bf16), v[{r, all, drop(h), all}], f32) / reduce_sum(e, 1);
        out[{r, {m, 64}, drop(h), all}] = cast(mixed * sigmoid(cast(gate[{r, {m, 64}, drop(h), all}], f32)), bf16);
      }
});

Kernel sampled_softmax_logits("sampled_softmax_logits", [] {
  Tensor x = input("x", bf16, {"M", "K"}), table = input("table", bf16, {"V", "K"}), bias = input("bias", bf16, {"V"});
  Tensor samples = input("samples", i64, {"S"}), out = output("out", bf16, {"M", "S"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index s : loop(0, dim("S"), 128)) {
      Tile ids = view(samples, {128}, {s});
      Tile logits = matmul(view(x, {128, all}, {m, 0}), gather(table, ids, 0), f32, {.b_trans = true});
      assemble(cast(logits + gather(bias, ids, 0), bf16), {m, s}, out);
    }
});

Kernel outer_product_mean("outer_product_mean", [] {
  Tensor a = input("a", bf16, {"S", "N", "C"}), b = input("b", bf16, {"S", "N", "C"});
  const int c = static_dim("C");
  Tensor w = input("w", bf16, {"Z", c * c}), bias = input("bias", bf16, {"Z"});
  Tensor out = output("out", bf16, {"N", "N", "Z"});
  Tensor left = reshape(a, {"S", dim("N") * c}), right = reshape(b, {"S", dim("N") * c});
  Tensor outer = temporary(bf16, {"N", "N", c, c});
  for (Index i : loop(0, dim("N"), 4))
    for (Index j : loop(0, dim("N"), 4)) {
      Tile block = matmul(fill_padding(view(left, {all, 4 * c}, {0, i * c}), 0),
                          fill_padding(view(right, {all, 4 * c}, {0, j * c}), 0), bf16, {.a_trans = true});
      assemble(transpose(reshape(block, {4, c, 4, c}), {0, 2, 1, 3}), {i, j, 0, 0}, outer);
    }
  Tile projected = matmul(reshape(outer, {dim("N") * dim("N"), c * c}), w, f32, {.b_trans = true});
  assemble(cast(projected / dim("S") + bias, bf16), reshape(out, {dim("N") * dim("N"), "Z"}));
});

Kernel down_projection_swiglu_backward("down_projection_swiglu_backward", [] {
  Tensor grad = input("grad", bf16, {"M", "D"}), w = input("w", bf16, {"D", "F"});
  Tensor gate = input("gate", bf16, {"M", "F"}), up = input("up", bf16, {"M", "F"});
  Tensor grad_gate = output("grad_gate", bf16, {"M", "F"}), grad_up = output("grad_up", bf16, {"M", "F"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index f : loop(0, dim("F"), 128)) {
      Tile grad_hidden = matmul(view(grad, {128, all}, {m, 0}), view(w, {all, 128}, {0, f}), f32);
      Tile g = cast(view(gate, {128, 128}, {m, f}), f32), s = sigmoid(g);
      assemble(cast(grad_hidden * view(up, {128, 128}, {m, f}) * s * (1 + g * (1 - s)), bf16), {m, f}, grad_gate);
      assemble(cast(grad_hidden * g * s, bf16), {m, f}, grad_up);
    }
});

Kernel fp8_squared_relu_requantize("fp8_squared_relu_requantize", [] {
  Tensor x = input("x", f8e4m3, {"M", "K"}), w = input("w", f8e4m3, {"N", "K"});
  Tensor x_scale = input("x_scale", f32, {1}), w_scale = input("w_scale", f32, {1});
  Tensor out_gain = input("out_gain", f32, {1});
  Tile active = max(matmul(x, w, f32, {.b_trans = true}) * (x_scale * w_scale), 0);
  assemble(cast(active * active * out_gain, f8e4m3), output("out", f8e4m3, {"M", "N"}));
});

// Three taps, a stride of 2, and an even length.
Kernel strided_conv1d_gelu("strided_conv1d_gelu", [] {
  Tensor x = input("x", bf16, {"B", "T", "C"}), w = input("w", bf16, {"F", 3, "C"}), bias = input("bias", bf16, {"F"});
  Index steps = (dim("T") - 1) / 2;
  Tensor out = output("out", bf16, {"B", steps, "F"}), pairs = reshape(x, {"B", dim("T") / 2, 2, "C"});
  for (Index b : loop(0, dim("B"), 1))
    for (Index t : loop(0, steps, 128))
      for (Index f : loop(0, dim("F"), 128)) {
        Tile sum = full({128, 128}, 0, f32);
        for (int tap = 0; tap < 3; ++tap)
          sum += matmul(pairs[{b, {t + tap / 2, 128}, drop(tap % 2), all}], w[{{f, 128}, drop(tap), all}], f32,
                        {.b_trans = true});
        assemble(cast(gelu_by_erf(sum + view(bias, {128}, {f})), bf16), {b, t, f}, out);
      }
});
