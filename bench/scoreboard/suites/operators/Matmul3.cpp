#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile squared_norms(Tile rows) {
  Tile wide = cast(rows, f32);
  return reduce_sum(wide * wide, 1);
}

Kernel per_request_lora("per_request_lora", [] {
  const int R = static_dim("R");
  Tensor x = input("x", bf16, {"B", "S", "K"}), base = input("base", bf16, {"B", "S", "N"});
  Tensor down = input("down", bf16, {"A", R, "K"}), up = input("up", bf16, {"A", "N", R});
  Tensor adapters = input("adapters", i32, {"B"}), out = output("out", bf16, {"B", "S", "N"});
  for (Index b : loop(0, dim("B"), 1)) {
    Index adapter = read_index(adapters, {b});
    for (Index s : loop(0, dim("S"), 64)) {
      Tile low = matmul(x[{b, {s, 64}, all}], down[{adapter, all, all}], bf16, {.b_trans = true});
      for (Index n : loop(0, dim("N"), 128)) {
        Tile update = matmul(low, up[{adapter, {n, 128}, all}], f32, {.b_trans = true});
        out[{b, {s, 64}, {n, 128}}] = cast(base[{b, {s, 64}, {n, 128}}] + update, bf16);
      }
    }
  }
});

// Two block-diagonal layers. Each block of the second takes one slice from every block of the first.
Kernel monarch_linear("monarch_linear", [] {
  const int G = static_dim("G"), P = static_dim("P"), slice = P / G;
  Tensor x = input("x", bf16, {"M", G, P}), w1 = input("w1", bf16, {G, P, P}), w2 = input("w2", bf16, {G, P, P});
  Tensor out = output("out", bf16, {"M", G, P}), shuffled = temporary(bf16, {G, "M", P});
  for (Index from : loop(0, G, 1))
    for (Index to : loop(0, G, 1)) {
      Tile y = matmul(x[{all, drop(from), all}], w1[{from, {to * slice, slice}, all}], bf16, {.b_trans = true});
      shuffled[{to, all, {from * slice, slice}}] = y;
    }
  for (Index g : loop(0, G, 1))
    out[{all, drop(g), all}] = matmul(shuffled[{g, all, all}], w2[{g, all, all}], bf16, {.b_trans = true});
});

Kernel linear_group_norm_hardtanh("linear_group_norm_hardtanh", [] {
  const int group = option("group_size", 256);
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tensor gamma = input("gamma", bf16, {"N"}), beta = input("beta", bf16, {"N"}), out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), group)) {
      Tile y = matmul(view(x, {128, all}, {m, 0}), view(w, {group, all}, {n, 0}), f32, {.b_trans = true});
      y += view(bias, {group}, {n});
      Tile centred = y - reduce_sum(y, 1) / group;
      Tile normed = centred * rsqrt(reduce_sum(centred * centred, 1) / group + 1e-5);
      assemble(cast(clamp(normed * view(gamma, {group}, {n}) + view(beta, {group}, {n}), -2, 2), bf16), {m, n}, out);
    }
});

Kernel rbf_kernel_regression("rbf_kernel_regression", [] {
  Tensor x = input("x", bf16, {"M", "D"}), centres = input("centres", bf16, {"N", "D"});
  Tensor weights = input("weights", f32, {"N"}), out = output("out", f32, {"M"});
  Tile products = matmul(x, centres, f32, {.b_trans = true});
  Tile distances = squared_norms(x) + transpose(squared_norms(centres)) - 2 * products;
  assemble(squeeze(reduce_sum(exp(-scalar("gamma", f32) * distances) * weights, 1), 1), out);
});

Kernel cross_entropy_input_grad("cross_entropy_input_grad", [] {
  Tensor logits = input("logits", bf16, {"M", "V"}), lse = input("lse", f32, {"M", 1});
  Tensor target = input("target", i64, {"M", 1}), w = input("w", bf16, {"V", "K"});
  Tensor grad_x = output("grad_x", bf16, {"M", "K"});
  Tile grad_logits = exp(logits - lse) - cast(iota({1, "V"}, 1) == target, f32);
  assemble(matmul(cast(grad_logits, bf16), w, bf16), grad_x);
});

Kernel swin_window_attention("swin_window_attention", [] {
  const int S = static_dim("S"), D = static_dim("D");
  Tensor q = input("q", bf16, {"W", "H", S, D}), k = input("k", bf16, {"W", "H", S, D});
  Tensor v = input("v", bf16, {"W", "H", S, D}), bias = input("bias", bf16, {"H", S, S});
  Tensor out = output("out", bf16, {"W", "H", S, D});
  Tile scores = matmul(q, k, f32, {.b_trans = true}) / std::sqrt(D) + bias;
  Tile weights = exp(scores - reduce_max(scores, -1));
  assemble(matmul(cast(weights / reduce_sum(weights, -1), bf16), v, bf16), out);
});

// `blocks` lists the blocks of 128 keys that each block of 128 queries sees.
Kernel block_sparse_attention("block_sparse_attention", [] {
  const int D = static_dim("D");
  Tensor q = input("q", bf16, {"B", "H", "S", D}), k = input("k", bf16, {"B", "H", "S", D});
  Tensor v = input("v", bf16, {"B", "H", "S", D}), blocks = input("blocks", i32, {"H", ceil_div(dim("S"), 128), "J"});
  Tensor out = output("out", bf16, {"B", "H", "S", D});
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("S"), 128)) {
        Tile queries = q[{b, h, {m, 128}, all}];
        Tile peak = full({128, 1}, -3e38, f32), total = full({128, 1}, 0, f32), sum = full({128, D}, 0, f32);
        for (Index j : loop(0, dim("J"), 1)) {
          Index n = read_index(blocks, {h, m / 128, j}) * 128;
          Tile scores = matmul(queries, k[{b, h, {n, 128}, all}], f32, {.b_trans = true}) / std::sqrt(D);
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), v[{b, h, {n, 128}, all}], f32);
          peak = new_peak;
        }
        out[{b, h, {m, 128}, all}] = cast(sum / total, bf16);
      }
});

// A byte holds four weights, each stored plus 1, with the first in the lowest bits.
Kernel ternary_linear("ternary_linear", [] {
  Tensor x = input("x", i8, {"M", "K"}), packed = input("packed", u8, {"N", dim("K") / 4});
  Tensor scale = input("scale", f32, {"M", 1}), out = output("out", bf16, {"M", "N"});
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sum = full({128, 128}, 0, i32);
      for (Index k : loop(0, dim("K"), 128)) {
        Tile bytes = unsqueeze(fill_padding(view(packed, {128, 32}, {n, k / 4}), 0), 2);
        Tile codes = (bytes >> (iota({1, 1, 4}, 2, i32) * 2)) & 3;
        Tile weights = reshape(cast(codes - 1, i8), {128, 128});
        sum += matmul(view(x, {128, 128}, {m, k}), weights, i32, {.b_trans = true});
      }
      assemble(cast(cast(sum, f32) * view(scale, {128, 1}, {m, 0}), bf16), {m, n}, out);
    }
});

Kernel tall_skinny_projection("tall_skinny_projection", [] {
  const int P = static_dim("P"), Q = static_dim("Q");
  Tensor basis = input("basis", bf16, {"T", P}), vectors = input("vectors", bf16, {"T", Q});
  Tensor out = output("out", bf16, {P, Q});
  Tile sum = full({P, Q}, 0, f32);
  for (Index t : loop(0, dim("T"), 128))
    sum += matmul(view(basis, {128, P}, {t, 0}), view(vectors, {128, Q}, {t, 0}), f32, {.a_trans = true});
  assemble(cast(sum, bf16), out);
});

Kernel patch_embedding("patch_embedding", [] {
  const int C = static_dim("C"), side = static_dim("side"), patch = 16, across = side / patch;
  Tensor images = input("images", bf16, {"B", C, side, side}), w = input("w", bf16, {"W", C * patch * patch});
  Tensor bias = input("bias", bf16, {"W"}), positions = input("positions", bf16, {across * across, "W"});
  Tensor out = output("out", bf16, {"B", across * across, "W"});
  for (Index b : loop(0, dim("B"), 1)) {
    Tile cut = reshape(images[{b, all, all, all}], {C, across, patch, across, patch});
    Tile patches = reshape(transpose(cut, {1, 3, 0, 2, 4}), {across * across, C * patch * patch});
    out[{b, all, all}] = cast(matmul(patches, w, f32, {.b_trans = true}) + bias + positions, bf16);
  }
});

Kernel fp8_lightning_indexer("fp8_lightning_indexer", [] {
  const int D = static_dim("D");
  Tensor q = input("q", f8e4m3, {"S", "H", D}), k = input("k", f8e4m3, {"T", D});
  Tensor weights = input("weights", f32, {"S", "H"}), k_scale = input("k_scale", f32, {"T"});
  Tensor out = output("out", f32, {"S", "T"});
  for (Index s : loop(0, dim("S"), 64))
    for (Index t : loop(0, dim("T"), 128)) {
      Tile keys = view(k, {128, D}, {t, 0}), sum = full({64, 128}, 0, f32);
      for (Index h : loop(0, dim("H"), 1)) {
        Tile scores = matmul(q[{{s, 64}, drop(h), all}], keys, f32, {.b_trans = true});
        sum += max(scores, 0) * view(weights, {64, 1}, {s, h});
      }
      assemble(sum * view(k_scale, {128}, {t}), {s, t}, out);
    }
});

Kernel factorized_embedding("factorized_embedding", [] {
  Tensor tokens = input("tokens", i64, {"T"}), table = input("table", bf16, {"V", "E"});
  Tensor w = input("w", bf16, {"W", "E"}), bias = input("bias", bf16, {"W"}), out = output("out", bf16, {"T", "W"});
  assemble(cast(matmul(gather(table, tokens, 0), w, f32, {.b_trans = true}) + bias, bf16), out);
});
