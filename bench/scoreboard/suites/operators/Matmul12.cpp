#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile shifted_softplus(Tile x) { return max(x, 0) + log(1 + exp(-abs(x))) - 0.6931471806; }

static Tile softmax_of_rows(Tile x) {
  Tile e = exp(x - reduce_max(x, -1));
  return e / reduce_sum(e, -1);
}

// The activation never decreases, so it can follow the maximum.
Kernel splade_term_weights("splade_term_weights", [] {
  Tensor x = input("x", bf16, {"B", "T", "K"}), mask = input("mask", boolean, {"B", "T"});
  Tensor w = input("w", bf16, {"V", "K"}), bias = input("bias", bf16, {"V"}), out = output("out", bf16, {"B", "V"});
  for (Index b : loop(0, dim("B"), 1))
    for (Index v : loop(0, dim("V"), 128)) {
      Tile logits = matmul(x[{b, all, all}], w[{{v, 128}, all}], f32, {.b_trans = true}) + view(bias, {128}, {v});
      Tile peak = reduce_max(where(unsqueeze(mask[{b, all}], 1), logits, 0), 0);
      assemble(cast(log(1 + max(peak, 0)), bf16), {b, v}, out);
    }
});

Kernel multi_token_prediction_input("multi_token_prediction_input", [] {
  Tensor hidden = input("hidden", bf16, {"M", "D"}), tokens = input("tokens", i64, {"M"});
  Tensor table = input("table", bf16, {"V", "D"}), w = input("w", bf16, {"D", 2 * dim("D")});
  Tensor token_gain = input("token_gain", bf16, {"D"}), hidden_gain = input("hidden_gain", bf16, {"D"});
  auto normed = [](Tile rows, Tile gain) {
    Tile x = cast(rows, f32);
    return cast(x * rsqrt(reduce_sum(x * x, 1) / dim("D") + 1e-6) * gain, bf16);
  };
  Tile joined = concat(normed(gather(table, tokens, 0), token_gain), normed(hidden, hidden_gain), 1);
  assemble(matmul(joined, w, bf16, {.b_trans = true}), output("out", bf16, {"M", "D"}));
});

// The table has a row for each distance from `left` behind the query onwards, and its two ends serve all the rest.
Kernel relative_key_attention("relative_key_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor table = input("table", bf16, {"P", "D"}), out = output("out", bf16, q.shape());
  Index left = scalar_index("left");
  const int width = static_dim("D"), distances = static_dim("P");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Tile queries = q[{b, h, {m, 128}, all}];
        Tile by_distance = matmul(queries, table, f32, {.b_trans = true});
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, dim("T"), 64)) {
          Tile ahead = (iota({1, 64}, 1) + n) - (iota({128, 1}, 0) + m);
          Tile scores = matmul(queries, k[{b, h, {n, 64}, all}], f32, {.b_trans = true});
          scores = (scores + gather(by_distance, clamp(ahead + left, 0, distances - 1), 1)) * (1 / std::sqrt(width));
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), v[{b, h, {n, 64}, all}], f32);
          peak = new_peak;
        }
        out[{b, h, {m, 128}, all}] = cast(sum / total, bf16);
      }
});

Kernel performer_key_state("performer_key_state", [] {
  Tensor k = input("k", bf16, {"B", "H", "T", "D"}), v = input("v", bf16, k.shape());
  Tensor directions = input("directions", bf16, {"R", "D"});
  Tensor state = output("state", bf16, {"B", "H", "R", "D"}), totals = output("totals", f32, {"B", "H", "R"});
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index r : loop(0, dim("R"), 128)) {
        Tile sum = full({128, width}, 0, f32), total = full({1, 128}, 0, f32);
        for (Index t : loop(0, dim("T"), 128)) {
          Tile keys = k[{b, h, {t, 128}, all}], wide = cast(keys, f32);
          Tile projected = matmul(keys, directions[{{r, 128}, all}], f32, {.b_trans = true});
          Tile features = exp(projected - 0.5 * reduce_sum(wide * wide, 1));
          sum += matmul(cast(features, bf16), v[{b, h, {t, 128}, all}], f32, {.a_trans = true});
          total += reduce_sum(features, 0);
        }
        state[{b, h, {r, 128}, all}] = cast(sum, bf16);
        totals[{b, h, {r, 128}}] = squeeze(total, 0);
      }
});

Kernel continuous_filter_conv("continuous_filter_conv", [] {
  Tensor x = input("x", bf16, {"N", "F"}), distances = input("distances", f32, {"E"});
  Tensor sources = input("sources", i64, {"E"}), targets = input("targets", i64, {"E"});
  Tensor first = input("first", bf16, {"F", "G"}), second = input("second", bf16, {"F", "F"});
  Tensor out = output("out", f32, {"N", "F"});
  const int gaussians = static_dim("G");
  const double cutoff = 10, spacing = cutoff / (gaussians - 1);
  assemble(full({"N", "F"}, 0, f32), out);
  for (Index e : parallel_loop(0, dim("E"), 128)) {
    Tile d = unsqueeze(view(distances, {128}, {e}), 1);
    Tile apart = d * (1 / spacing) - iota({1, gaussians}, 1, f32);
    Tile h = shifted_softplus(matmul(cast(exp(-0.5 * apart * apart), bf16), first, f32, {.b_trans = true}));
    Tile filter = matmul(cast(h, bf16), second, f32, {.b_trans = true}) * (0.5 * cos(d * (M_PI / cutoff)) + 0.5);
    scatter_add(filter * gather(x, view(sources, {128}, {e}), 0), view(targets, {128}, {e}), 0, {0, 0}, out);
  }
});

Kernel pair_weighted_averaging("pair_weighted_averaging", [] {
  Tensor logits = input("logits", bf16, {"H", "N", "N"}), v = input("v", bf16, {"S", "N", "H", "C"});
  Tensor gate = input("gate", bf16, v.shape()), out = output("out", bf16, v.shape());
  Tile weights = cast(softmax_of_rows(cast(logits, f32)), bf16);
  Tile mixed = transpose(matmul(weights, transpose(v, {0, 2, 1, 3}), f32), {0, 2, 1, 3});
  assemble(cast(mixed * sigmoid(cast(gate, f32)), bf16), out);
});

// `inverse` holds the inverse of each chunk's triangular system, so the length is a whole number of chunks.
Kernel delta_rule_wy_factors("delta_rule_wy_factors", [] {
  Tensor k = input("k", bf16, {"B", "T", "H", "D"}), v = input("v", bf16, k.shape());
  Tensor beta = input("beta", bf16, {"B", "T", "H"}), log_gate = input("log_gate", f32, {"B", "T", "H"});
  Tensor inverse = input("inverse", bf16, {"B", "T", "H", "C"});
  Tensor w = output("w", bf16, k.shape()), u = output("u", bf16, k.shape());
  const int chunk = static_dim("C");
  for (Index b : loop(0, dim("B"), 1))
    for (Index t : loop(0, dim("T"), chunk))
      for (Index h : loop(0, dim("H"), 1)) {
        Tile a = inverse[{b, {t, chunk}, drop(h), all}], strength = beta[{b, {t, chunk}, {h, 1}}];
        Tile keys = k[{b, {t, chunk}, drop(h), all}] * (strength * exp(log_gate[{b, {t, chunk}, {h, 1}}]));
        w[{b, {t, chunk}, drop(h), all}] = matmul(a, cast(keys, bf16), bf16);
        u[{b, {t, chunk}, drop(h), all}] = matmul(a, v[{b, {t, chunk}, drop(h), all}] * strength, bf16);
      }
});

Kernel power_sgd_error_feedback("power_sgd_error_feedback", [] {
  Tensor grad = input("grad", bf16, {"M", "N"}), error = input("error", bf16, {"M", "N"});
  Tensor p = input("p", bf16, {"M", "R"});
  Tile corrected = grad + error;
  Tile q = matmul(corrected, p, bf16, {.a_trans = true});
  assemble(q, output("q", bf16, {"N", "R"}));
  assemble(cast(corrected - matmul(p, q, f32, {.b_trans = true}), bf16), output("new_error", bf16, {"M", "N"}));
});

Kernel patch_expanding_layer_norm("patch_expanding_layer_norm", [] {
  const int factor = 4;
  Tensor x = input("x", bf16, {"B", "H", "W", "K"}), gain = input("gain", bf16, {"C"});
  Tensor shift = input("shift", bf16, {"C"}), w = input("w", bf16, {factor, factor, "C", "K"});
  Tensor out = output("out", bf16, {"B", dim("H") * factor, dim("W") * factor, "C"});
  const int channels = static_dim("C");
  Index lines = dim("B") * dim("H");
  Tensor from = reshape(x, {lines, "W", "K"}), to = reshape(out, {lines, factor, "W", factor, channels});
  for (Index line : loop(0, lines, 1))
    for (Index column : loop(0, dim("W"), 64))
      for (Index i : loop(0, factor, 1))
        for (Index j : loop(0, factor, 1)) {
          Tile y = matmul(from[{line, {column, 64}, all}], w[{i, j, all, all}], f32, {.b_trans = true});
          Tile centred = y - reduce_sum(y, 1) / channels;
          Tile normed = centred * rsqrt(reduce_sum(centred * centred, 1) / channels + 1e-5);
          to[{line, i, {column, 64}, drop(j), all}] = cast(normed * gain + shift, bf16);
        }
});

Kernel deformable_conv_3x3("deformable_conv_3x3", [] {
  Tensor x = input("x", f16, {"N", "H", "W", "C"}), offsets = input("offsets", f16, {"N", "H", "W", 18});
  Tensor w = input("w", f16, {"F", 9, "C"}), out = output("out", f16, {"N", "H", "W", "F"});
  Index height = dim("H"), width = dim("W"), pixels = dim("N") * height * width;
  Tensor from = reshape(x, {pixels, "C"}), moves = reshape(offsets, {pixels, 18}), to = reshape(out, {pixels, "F"});
  for (Index p : loop(0, pixels, 64))
    for (Index f : loop(0, dim("F"), 256)) {
      Tile pixel = iota({64}, 0) + p, sum = full({64, 256}, 0, f32);
      Tile origin = pixel / (height * width) * (height * width);
      for (Index tap : loop(0, 9, 1)) {
        Tile down = pixel / width % height + (tap / 3 - 1) + moves[{{p, 64}, drop(2 * tap)}];
        Tile across = pixel % width + (tap % 3 - 1) + moves[{{p, 64}, drop(2 * tap + 1)}];
        auto corner = [&](int i, int j) {
          Tile row = cast(floor(down), i32) + i, column = cast(floor(across), i32) + j;
          Tile inside = row >= 0 && row < height && column >= 0 && column < width;
          Tile share = (1 - abs(down - row)) * (1 - abs(across - column));
          return gather(from, where(inside, origin + row * width + column, -1), 0) * unsqueeze(share, 1);
        };
        Tile sampled = corner(0, 0) + corner(0, 1) + corner(1, 0) + corner(1, 1);
        sum += matmul(cast(sampled, f16), w[{{f, 256}, drop(tap), all}], f32, {.b_trans = true});
      }
      assemble(cast(sum, f16), {p, f}, to);
    }
});

Kernel mixture_of_logits("mixture_of_logits", [] {
  Tensor queries = input("queries", bf16, {"B", "Q", "D"}), items = input("items", bf16, {"N", "P", "D"});
  const int parts = static_dim("P"), pairs = parts * static_dim("Q");
  Tensor first = input("first", bf16, {"G", pairs}), second = input("second", bf16, {pairs, "G"});
  Tensor out = output("out", bf16, {"B", "N"}), flat = reshape(items, {dim("N") * parts, "D"});
  for (Index b : loop(0, dim("B"), 1))
    for (Index n : loop(0, dim("N"), 64)) {
      Tile products = matmul(flat[{{n * parts, 64 * parts}, all}], queries[{b, all, all}], bf16, {.b_trans = true});
      Tile logits = reshape(products, {64, pairs});
      Tile h = matmul(logits, first, f32, {.b_trans = true});
      Tile gates = softmax_of_rows(matmul(cast(h * sigmoid(h), bf16), second, f32, {.b_trans = true}));
      out[{b, {n, 64}}] = cast(squeeze(reduce_sum(gates * logits, 1), 1), bf16);
    }
});

// Each cached row has a step and a least value of its own, in that order.
Kernel int4_cache_decode("int4_cache_decode", [] {
  Tensor q = input("q", f16, {"B", "G", "Q", "D"}), out = output("out", f16, q.shape());
  Tensor k = input("k", u4, {"B", "G", "T", "D"}), k_range = input("k_range", f16, {"B", "G", "T", 2});
  Tensor v = input("v", u4, k.shape()), v_range = input("v_range", f16, k_range.shape());
  const int heads = static_dim("Q"), width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index g : loop(0, dim("G"), 1)) {
      Tile queries = q[{b, g, all, all}];
      Tile peak = full({heads, 1}, -1e30, f32), total = full({heads, 1}, 0, f32), sum = full({heads, width}, 0, f32);
      for (Index t : loop(0, dim("T"), 128)) {
        auto restored = [&](Tensor codes, Tensor range) {
          Tile step = range[{b, g, {t, 128}, {0, 1}}], least = range[{b, g, {t, 128}, {1, 1}}];
          return cast(codes[{b, g, {t, 128}, all}], f16) * step + least;
        };
        Tile scores = matmul(queries, restored(k, k_range), f32, {.b_trans = true}) * (1 / std::sqrt(width));
        Tile new_peak = max(peak, reduce_max(scores, 1));
        Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
        total = total * fade + reduce_sum(weights, 1);
        sum = sum * fade + matmul(cast(weights, f16), restored(v, v_range), f32);
        peak = new_peak;
      }
      out[{b, g, all, all}] = cast(sum / total, f16);
    }
});
