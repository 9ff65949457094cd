#include <tile/tile.h>

#include <cmath>

using namespace tile;

Kernel linear_max_pool_sum("linear_max_pool_sum", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tile y = matmul(x, w, f32, {.b_trans = true}) + bias;
  Tile pooled = squeeze(reduce_max(reshape(y, {"M", dim("N") / 2, 2}), 2), 2);
  assemble(squeeze(reduce_sum(pooled, 1), 1) * scalar("scale", f32), output("out", f32, {"M"}));
});

Kernel highway_layer("highway_layer", [] {
  Tensor x = input("x", bf16, {"M", "D"}), w = input("w", bf16, {2, "D", "D"}), bias = input("bias", bf16, {2, "D"});
  Tensor out = output("out", bf16, {"M", "D"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("D"), 128)) {
      Tile rows = view(x, {128, all}, {m, 0});
      Tile changed = max(matmul(rows, w[{0, {n, 128}, all}], f32, {.b_trans = true}) + bias[{0, {n, 128}}], 0);
      Tile carry = sigmoid(matmul(rows, w[{1, {n, 128}, all}], f32, {.b_trans = true}) + bias[{1, {n, 128}}]);
      assemble(cast(carry * view(x, {128, 128}, {m, n}) + (1 - carry) * changed, bf16), {m, n}, out);
    }
});

Kernel fire_module("fire_module", [] {
  Tensor x = input("x", f16, {"N", "H", "W", "C"}), narrow = input("narrow", f16, {"S", "C"});
  Tensor point = input("point", f16, {"E", "S"}), square = input("square", f16, {"E", 3, 3, "S"});
  Tensor out = output("out", f16, {"N", "H", "W", 2 * dim("E")});
  const int s = static_dim("S"), e = static_dim("E");
  Index pixels = dim("N") * dim("H") * dim("W");
  Tensor squeezed = temporary(f16, {"N", "H", "W", s});
  assemble(cast(max(matmul(reshape(x, {pixels, "C"}), narrow, f32, {.b_trans = true}), 0), f16),
           reshape(squeezed, {pixels, s}));
  for (Index n : loop(0, dim("N"), 1))
    for (Index i : loop(0, dim("H"), 4))
      for (Index j : loop(0, dim("W"), 32)) {
        auto shifted = [&](int down, int right) {
          return reshape(fill_padding(view(squeezed, {4, 32, s}, {n, i + down, j + right, 0}), 0), {128, s});
        };
        Tile centre = matmul(shifted(0, 0), point, f32, {.b_trans = true}), around = full({128, e}, 0, f32);
        for (int r = 0; r < 3; ++r)
          for (int c = 0; c < 3; ++c)
            around += matmul(shifted(r - 1, c - 1), square[{all, drop(r), drop(c), all}], f32, {.b_trans = true});
        assemble(reshape(cast(max(centre, 0), f16), {4, 32, e}), {n, i, j, 0}, out);
        assemble(reshape(cast(max(around, 0), f16), {4, 32, e}), {n, i, j, e}, out);
      }
});

Kernel block_rotated_linear("block_rotated_linear", [] {
  Tensor x = input("x", bf16, {"M", "K"}), rotations = input("rotations", bf16, {"G", "B", "B"});
  Tensor w = input("w", bf16, {"N", "K"}), rotated = temporary(bf16, {"M", "K"});
  const int block = static_dim("B");
  require_equal(dim("G") * block, dim("K"), "the blocks cover the input");
  for (Index m : loop(0, dim("M"), 128))
    for (Index g : loop(0, dim("G"), 1))
      assemble(matmul(view(x, {128, block}, {m, g * block}), rotations[{g, all, all}], bf16), {m, g * block}, rotated);
  assemble(matmul(rotated, w, bf16, {.b_trans = true}), output("out", bf16, {"M", "N"}));
});

// The two prompts have a softmax each, so their keys cannot be joined.
Kernel image_prompt_attention("image_prompt_attention", [] {
  Tensor q = input("q", f16, {"B", "T", "H", "D"}), out = output("out", f16, q.shape());
  Tensor text_k = input("text_k", f16, {"B", "S", "H", "D"}), text_v = input("text_v", f16, text_k.shape());
  Tensor image_k = input("image_k", f16, {"B", "P", "H", "D"}), image_v = input("image_v", f16, image_k.shape());
  Tile strength = scalar("strength", f32);
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Tile queries = q[{b, {m, 128}, drop(h), all}];
        auto attend = [&](Tensor k, Tensor v) {
          Tile scores = matmul(queries, k[{b, all, drop(h), all}], f32, {.b_trans = true}) * (1 / std::sqrt(width));
          Tile e = exp(scores - reduce_max(scores, 1));
          return matmul(cast(e, f16), v[{b, all, drop(h), all}], f32) / reduce_sum(e, 1);
        };
        out[{b, {m, 128}, drop(h), all}] = cast(attend(text_k, text_v) + strength * attend(image_k, image_v), f16);
      }
});

// The forget gates come as running sums of logarithms, so the decay between two steps is a difference.
Kernel parallel_mlstm("parallel_mlstm", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor forget = input("forget", f32, {"B", "H", "T"}), admit = input("admit", f32, {"B", "H", "T"});
  Tensor out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Tile queries = view(q, {128, width}, {b, h, m, 0}), now = unsqueeze(view(forget, {128}, {b, h, m}), 1);
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, min(m + 128, dim("T")), 64)) {
          Tile gates = now + (view(admit, {64}, {b, h, n}) - view(forget, {64}, {b, h, n}));
          gates = where(iota({128, 1}, 0) + m >= iota({1, 64}, 1) + n, gates, -1e30);
          Tile new_peak = max(peak, reduce_max(gates, 1)), fade = exp(peak - new_peak);
          Tile scores = matmul(queries, view(k, {64, width}, {b, h, n, 0}), f32, {.b_trans = true});
          Tile weights = scores * (1 / std::sqrt(width)) * exp(gates - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), view(v, {64, width}, {b, h, n, 0}), f32);
          peak = new_peak;
        }
        assemble(cast(sum / (max(abs(total), exp(-peak)) + 1e-6), bf16), {b, h, m, 0}, out);
      }
});

Kernel sinkhorn_half_step("sinkhorn_half_step", [] {
  Tensor x = input("x", f16, {"N", "D"}), y = input("y", f16, {"M", "D"}), potential = input("potential", f32, {"M"});
  Tile blur = scalar("blur", f32), wide_x = cast(x, f32), wide_y = cast(y, f32);
  Tile cost = reduce_sum(wide_x * wide_x, 1) + transpose(reduce_sum(wide_y * wide_y, 1)) -
              2 * matmul(x, y, f32, {.b_trans = true});
  Tile logits = (potential - cost) * (1 / blur), peak = reduce_max(logits, 1);
  assemble(squeeze(-blur * (peak + log(reduce_sum(exp(logits - peak), 1))), 1), output("out", f32, {"N"}));
});

Kernel greedy_vocabulary_head("greedy_vocabulary_head", [] {
  Tensor x = input("x", bf16, {"B", "D"}), w = input("w", bf16, {"V", "D"});
  Tile logits = matmul(x, w, f32, {.b_trans = true});
  assemble(squeeze(argmax(logits, 1), 1), output("token", i64, {"B"}));
  assemble(squeeze(reduce_max(logits, 1), 1), output("logit", f32, {"B"}));
});

Kernel graph_sage_layer("graph_sage_layer", [] {
  Tensor features = input("features", f16, {"V", "C"}), nodes = input("nodes", i64, {"B"});
  Tensor neighbours = input("neighbours", i64, {"B", "S"}), bias = input("bias", f16, {"F"});
  Tensor w_self = input("w_self", f16, {"F", "C"}), w_near = input("w_near", f16, {"F", "C"});
  Tensor out = output("out", f16, {"B", "F"});
  const int channels = static_dim("C");
  for (Index m : loop(0, dim("B"), 64)) {
    Tile sum = full({64, channels}, 0, f32);
    for (Index s : loop(0, dim("S"), 1))
      sum += fill_padding(gather(features, neighbours[{{m, 64}, drop(s)}], 0), 0);
    Tile y = matmul(gather(features, view(nodes, {64}, {m}), 0), w_self, f32, {.b_trans = true}) +
             matmul(cast(sum / dim("S"), f16), w_near, f32, {.b_trans = true});
    assemble(cast(max(y + bias, 0), f16), {m, 0}, out);
  }
});

Kernel sign_hash_codes("sign_hash_codes", [] {
  Tensor x = input("x", f16, {"M", "K"}), planes = input("planes", f16, {"N", "K"});
  Tensor codes = output("codes", u8, {"M", dim("N") / 8});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sides = matmul(view(x, {128, all}, {m, 0}), view(planes, {128, all}, {n, 0}), f32, {.b_trans = true});
      Tile bits = reshape(cast(fill_padding(sides, 0) > 0, i32), {128, 16, 8}) << iota({1, 1, 8}, 2, i32);
      assemble(cast(squeeze(reduce_sum(bits, 2), 2), u8), {m, n / 8}, codes);
    }
});

// The squares of the roots are the magnitudes, and the mean's divisor cancels in the norm.
Kernel bilinear_pool_signed_sqrt("bilinear_pool_signed_sqrt", [] {
  Tensor a = input("a", bf16, {"B", "P", "C"}), b = input("b", bf16, {"B", "P", "D"});
  Tile pooled = matmul(a, b, f32, {.a_trans = true}), size = abs(pooled);
  Tile root = sqrt(size) * rsqrt(reduce_sum(reduce_sum(size, 2), 1));
  assemble(cast(where(pooled < 0, -root, root), bf16), output("out", bf16, {"B", "C", "D"}));
});

Kernel svd_quant_linear("svd_quant_linear", [] {
  Tensor x = input("x", f4e2m1, {"M", "K"}), x_scale = input("x_scale", f8e4m3, {"M", ceil_div(dim("K"), 16)});
  Tensor w = input("w", f4e2m1, {"N", "K"}), w_scale = input("w_scale", f8e4m3, {"N", ceil_div(dim("K"), 16)});
  Tensor narrow = input("narrow", bf16, {"M", "R"}), up = input("up", bf16, {"N", "R"});
  Tile coarse = scaled_mm(x, w, f32, x_scale, w_scale, {.b_trans = true}) * scalar("scale", f32);
  assemble(cast(coarse + matmul(narrow, up, f32, {.b_trans = true}), bf16), output("out", bf16, {"M", "N"}));
});
