#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile gelu_by_erf(Tile x) { return 0.5 * x * (1 + erf(x * 0.7071067812)); }

static Tile gelu_by_tanh(Tile x) { return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x))); }

static Tile mish(Tile x) { return x * tanh(log(1 + exp(x))); }

static Tile standardized(Tile x, int axis, Index count) {
  Tile centred = x - reduce_sum(x, axis) / count;
  return centred * rsqrt(reduce_sum(centred * centred, axis) / count + 1e-5);
}

Kernel linear_double_mish("linear_double_mish", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tile y = matmul(x, w, f32, {.b_trans = true}) + bias;
  assemble(cast(mish(mish(y)), bf16), output("out", bf16, {"M", "N"}));
});

Kernel linear_mean_gelu_residual("linear_mean_gelu_residual", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"});
  Tensor bias = input("bias", bf16, {"N"}), offset = input("offset", bf16, {"N"});
  Tile mean = reduce_sum(matmul(x, w, f32, {.b_trans = true}) + bias - offset, 1) / dim("N");
  assemble(cast(gelu_by_erf(mean) + x, bf16), output("out", bf16, {"M", "K"}));
});

Kernel learned_augmented_residual("learned_augmented_residual", [] {
  Tensor x = input("x", bf16, {"M", "D"}), left = input("left", bf16, {"R", "D"});
  Tensor right = input("right", bf16, {"D", "R"}), gain = input("gain", bf16, {"D"});
  Tensor out = output("out", bf16, {"M", "D"});
  for (Index m : loop(0, dim("M"), 64)) {
    Tile rows = view(x, {64, all}, {m, 0});
    Tile y = matmul(matmul(rows, left, bf16, {.b_trans = true}), right, f32, {.b_trans = true});
    assemble(cast(rows + y * rsqrt(reduce_sum(y * y, 1) / dim("D") + 1e-6) * gain, bf16), {m, 0}, out);
  }
});

Kernel per_layer_embedding_gate("per_layer_embedding_gate", [] {
  Tensor x = input("x", bf16, {"M", "D"}), tokens = input("tokens", i64, {"M"});
  Tensor table = input("table", bf16, {"V", "P"});
  Tensor gate = input("gate", bf16, {"P", "D"}), up = input("up", bf16, {"D", "P"});
  Tile gated = gelu_by_tanh(matmul(x, gate, f32, {.b_trans = true})) * gather(table, tokens, 0);
  assemble(matmul(cast(gated, bf16), up, bf16, {.b_trans = true}), output("out", bf16, {"M", "D"}));
});

Kernel multiscale_retention("multiscale_retention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor log_decay = input("log_decay", f32, {"H"}), out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Tile queries = q[{b, h, {m, 128}, all}], rate = view(log_decay, {1}, {h});
        Tile sum = full({128, width}, 0, f32);
        for (Index n : loop(0, min(m + 128, dim("T")), 64)) {
          Tile scores = matmul(queries, k[{b, h, {n, 64}, all}], f32, {.b_trans = true}) * (1 / std::sqrt(width));
          Tile behind = (iota({128, 1}, 0) + m) - (iota({1, 64}, 1) + n);
          Tile weights = where(behind >= 0, scores * exp(rate * behind), 0);
          sum += matmul(cast(weights, bf16), v[{b, h, {n, 64}, all}], f32);
        }
        out[{b, h, {m, 128}, all}] = cast(sum * rsqrt(reduce_sum(sum * sum, 1) / width + 1e-6), bf16);
      }
});

// All the heads share the two projections along the sequence.
Kernel linformer_attention("linformer_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor key_mix = input("key_mix", bf16, {"R", "T"}), value_mix = input("value_mix", bf16, {"R", "T"});
  const int width = static_dim("D");
  Tile keys = matmul(key_mix, k, bf16), values = matmul(value_mix, v, bf16);
  Tile scores = matmul(q, keys, f32, {.b_trans = true}) * (1 / std::sqrt(width));
  Tile e = exp(scores - reduce_max(scores, -1));
  assemble(matmul(cast(e / reduce_sum(e, -1), bf16), values, bf16), output("out", bf16, q.shape()));
});

Kernel causal_attention_query_grads("causal_attention_query_grads", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor mixed = input("mixed", bf16, q.shape()), grad = input("grad", bf16, q.shape());
  Tensor log_total = input("log_total", f32, {"B", "H", "T"}), grad_q = output("grad_q", bf16, q.shape());
  const int width = static_dim("D");
  const double scale = 1 / std::sqrt(width);
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Tile queries = q[{b, h, {m, 128}, all}], grads = grad[{b, h, {m, 128}, all}];
        Tile delta = reduce_sum(cast(grads, f32) * mixed[{b, h, {m, 128}, all}], 1);
        Tile shift = unsqueeze(log_total[{b, h, {m, 128}}], 1), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, min(m + 128, dim("T")), 64)) {
          Tile keys = k[{b, h, {n, 64}, all}];
          Tile weights = exp(matmul(queries, keys, f32, {.b_trans = true}) * scale - shift);
          weights = where(iota({128, 1}, 0) + m >= iota({1, 64}, 1) + n, weights, 0);
          Tile grad_weights = matmul(grads, v[{b, h, {n, 64}, all}], f32, {.b_trans = true});
          sum += matmul(cast(weights * (grad_weights - delta), bf16), keys, f32);
        }
        grad_q[{b, h, {m, 128}, all}] = cast(sum * scale, bf16);
      }
});

Kernel spatial_gating_unit("spatial_gating_unit", [] {
  Tensor gain = input("gain", bf16, {"C"}), shift = input("shift", bf16, {"C"});
  Tensor x = input("x", bf16, {"B", "T", 2 * dim("C")});
  Tensor w = input("w", bf16, {"T", "T"}), bias = input("bias", bf16, {"T", 1});
  Tile u = view(x, {all, all, dim("C")}, {0, 0, 0}), v = view(x, {all, all, dim("C")}, {0, 0, dim("C")});
  Tile normed = cast(standardized(cast(v, f32), 2, dim("C")) * gain + shift, bf16);
  assemble(cast(u * (matmul(w, normed, f32) + bias), bf16), output("out", bf16, {"B", "T", "C"}));
});

Kernel jagged_dense_product_add("jagged_dense_product_add", [] {
  Tensor x = input("x", bf16, {"M", "K"}), dense = input("dense", bf16, {"B", "K", "N"});
  Tensor bias = input("bias", bf16, {"B", "N"}), offsets = input("offsets", i32, {dim("B") + 1});
  Tensor out = output("out", bf16, {"M", "N"});
  for (auto [b, start, size] : segments_between(offsets))
    for (Index m : loop(0, size, 128))
      for (Index n : loop(0, dim("N"), 128)) {
        Tile rows = view(x, {128, all}, {start + m, 0}, {size - m, dim("K")});
        Tile y = matmul(rows, dense[{b, all, {n, 128}}], f32) + bias[{b, {n, 128}}];
        assemble(cast(y, bf16), {start + m, n}, out);
      }
});

Kernel barlow_twins_loss("barlow_twins_loss", [] {
  Tensor a = input("a", bf16, {"B", "D"}), b = input("b", bf16, {"B", "D"});
  Tile left = cast(standardized(cast(a, f32), 0, dim("B")), bf16);
  Tile right = cast(standardized(cast(b, f32), 0, dim("B")), bf16);
  Tile c = matmul(left, right, f32, {.a_trans = true}) / dim("B");
  Tile terms = where(iota({"D", 1}, 0) == iota({1, "D"}, 1), (c - 1) * (c - 1), scalar("redundancy", f32) * c * c);
  assemble(squeeze(reduce_sum(reduce_sum(terms, 1), 0), 1), output("loss", f32, {1}));
});

Kernel jump_relu_encoder("jump_relu_encoder", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"K", "N"});
  Tensor bias = input("bias", bf16, {"N"}), threshold = input("threshold", bf16, {"N"});
  Tile y = matmul(x, w, f32) + bias;
  Tile fires = y > threshold;
  assemble(cast(where(fires, y, 0), bf16), output("features", bf16, {"M", "N"}));
  assemble(squeeze(reduce_sum(cast(fires, i32), 1), 1), output("active", i32, {"M"}));
});

// A row is one coordinate of one sample's embeddings, since the coordinates do not mix.
Kernel compressed_interaction("compressed_interaction", [] {
  Tensor fields = input("fields", bf16, {"M", "F"}), hidden = input("hidden", bf16, {"M", "H"});
  Tensor w = input("w", bf16, {"N", "F", "H"}), bias = input("bias", bf16, {"N"});
  Tensor out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile rows = hidden[{{m, 128}, all}], sum = full({128, 128}, 0, f32);
      for (Index f : loop(0, dim("F"), 1))
        sum += matmul(rows * fields[{{m, 128}, {f, 1}}], w[{{n, 128}, drop(f), all}], f32, {.b_trans = true});
      assemble(cast(max(sum + view(bias, {128}, {n}), 0), bf16), {m, n}, out);
    }
});
