#include <cmath>

#include <tile/tile.h>

using namespace tile;

// A window of 3, a stride of 2 and a padding of 1. Repeating the edge does not change a maximum.
Kernel max_pool_2d("max_pool_2d", [] {
  Tensor x = input("x", bf16, {"N", "C", "H", "W"});
  Index height = ceil_div(dim("H"), 2), width = ceil_div(dim("W"), 2);
  Tensor out = output("out", bf16, {"N", "C", height, width});
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 1)) {
      Tile plane = x[{n, c, all, all}];
      Tile rows = 2 * iota({height}, 0), columns = 2 * iota({width}, 0);
      Tile best = full({height, width}, -INFINITY, bf16);
      for (int i = -1; i <= 1; ++i) {
        Tile picked = gather(plane, clamp(rows + i, 0, dim("H") - 1), 0);
        for (int j = -1; j <= 1; ++j)
          best = max(best, gather(picked, clamp(columns + j, 0, dim("W") - 1), 1));
      }
      out[{n, c, all, all}] = best;
    }
});

Kernel causal_conv_1d_silu("causal_conv_1d_silu", [] {
  const int taps = 4;
  Tensor x = input("x", bf16, {"B", "D", "L"}), weight = input("weight", bf16, {"D", taps});
  Tensor bias = input("bias", bf16, {"D"}), out = output("out", bf16, x.shape());
  for (Index b : loop(0, dim("B"), 1))
    for (Index d : loop(0, dim("D"), 8))
      for (Index t : loop(0, dim("L"), 512)) {
        Tile y = unsqueeze(cast(view(bias, {8}, {d}), f32), 1);
        for (int k = 0; k < taps; ++k) {
          Tile past = fill_padding(view(x, {8, 512}, {b, d, t + (k + 1 - taps)}), 0);
          y = y + cast(past, f32) * cast(view(weight, {8, 1}, {d, k}), f32);
        }
        assemble(cast(y * sigmoid(y), bf16), {b, d, t}, out);
      }
});

static Tile plane_sums(Tile t) { return reduce_sum(reduce_sum(t, -1), -2); }

Kernel group_norm_silu("group_norm_silu", [] {
  const int groups = 32;
  Tensor x = input("x", f16, {"N", "C", "H", "W"});
  Tensor weight = input("weight", f16, {"C"}), bias = input("bias", f16, {"C"});
  Tensor out = output("out", f16, x.shape());
  Index channels = dim("C") / groups, count = channels * dim("H") * dim("W");
  require_equal(channels * groups, dim("C"), "the groups divide the channels");
  for (Index n : loop(0, dim("N"), 1))
    for (Index g : loop(0, groups, 1)) {
      Index c = g * channels;
      Tile group = cast(view(x, {channels, all, all}, {n, c, 0, 0}), f32);
      Tile centred = group - reduce_sum(plane_sums(group), 0) / count;
      Tile rstd = rsqrt(reduce_sum(plane_sums(centred * centred), 0) / count + 1e-5);
      Tile scale = unsqueeze(unsqueeze(view(weight, {channels}, {c}), 1), 2);
      Tile shift = unsqueeze(unsqueeze(view(bias, {channels}, {c}), 1), 2);
      Tile y = centred * rstd * scale + shift;
      assemble(cast(y * sigmoid(y), f16), {n, c, 0, 0}, out);
    }
});

Kernel l2_normalize_heads("l2_normalize_heads", [] {
  Tensor x = input("x", bf16, {"T", "H", "D"}), out = output("out", bf16, x.shape());
  Tile wide = cast(x, f32);
  assemble(cast(wide / max(sqrt(reduce_sum(wide * wide, 2)), 1e-12), bf16), out);
});

Kernel kl_divergence("kl_divergence", [] {
  Tensor log_q = input("log_q", f32, {"M", "V"}), p = input("p", f32, {"M", "V"});
  Tensor loss = output("loss", f32, {"M"});
  for (Index m : loop(0, dim("M"), 1)) {
    Tile total = full({2048}, 0, f32);
    for (Index v : loop(0, dim("V"), 2048)) {
      Tile target = view(p, {2048}, {m, v});
      total += fill_padding(where(target > 0, target * (log(target) - view(log_q, {2048}, {m, v})), 0), 0);
    }
    assemble(reduce_sum(total, 0), {m}, loss);
  }
});

Kernel token_and_position_embedding("token_and_position_embedding", [] {
  Tensor tokens = input("tokens", i64, {"B", "S"});
  Tensor words = input("words", bf16, {"V", "D"}), positions = input("positions", bf16, {"P", "D"});
  Tensor out = output("out", bf16, {"B", "S", "D"});
  require_at_most(dim("S"), dim("P"), "each position has an embedding");
  for (Index b : loop(0, dim("B"), 1))
    for (Index s : loop(0, dim("S"), 16))
      assemble(gather(words, view(tokens, {16}, {b, s}), 0) + view(positions, {16, all}, {s, 0}), {b, s, 0}, out);
});

Kernel quantize_int8_per_token("quantize_int8_per_token", [] {
  Tensor x = input("x", bf16, {"M", "K"});
  Tensor q = output("q", i8, x.shape()), scales = output("scales", f32, {"M", 1});
  for (Index m : loop(0, dim("M"), 4)) {
    Tile rows = cast(view(x, {4, all}, {m, 0}), f32);
    Tile scale = max(reduce_max(abs(rows), 1), 1e-8) / 127;
    assemble(cast(rows / scale, i8), {m, 0}, q);
    assemble(scale, {m, 0}, scales);
  }
});

Kernel sgd_nesterov("sgd_nesterov", [] {
  Tensor p = inout("p", f32, {"N"}), velocity = inout("velocity", f32, {"N"}), g = input("g", f32, {"N"});
  Tile lr = scalar("lr", f32), momentum = scalar("momentum", f32), decay = scalar("decay", f32);
  Tile gradient = g + decay * p;
  Tile moved = momentum * velocity + gradient;
  assemble(p - lr * (gradient + momentum * moved), p);
  assemble(moved, velocity);
});

Kernel upsample_nearest_2x("upsample_nearest_2x", [] {
  Tensor x = input("x", f16, {"N", "C", "H", "W"});
  Tensor out = output("out", f16, {"N", "C", 2 * dim("H"), 2 * dim("W")});
  Tile taller = gather(x, iota({2 * dim("H")}, 0) / 2, 2);
  assemble(gather(taller, iota({2 * dim("W")}, 0) / 2, 3), out);
});

static Tile reflected(Tile positions, Index size) { return (size - 1) - abs((size - 1) - abs(positions)); }

Kernel reflection_pad_2d("reflection_pad_2d", [] {
  const int pad = 3;
  Tensor x = input("x", f32, {"N", "C", "H", "W"});
  Index height = dim("H") + 2 * pad, width = dim("W") + 2 * pad;
  Tensor out = output("out", f32, {"N", "C", height, width});
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 1))
      for (Index h : loop(0, height, 16)) {
        Tile rows = gather(x[{n, c, all, all}], reflected(iota({16}, 0) + h - pad, dim("H")), 0);
        assemble(gather(rows, reflected(iota({width}, 0) - pad, dim("W")), 1), {n, c, h, 0}, out);
      }
});

Kernel reverse_cumsum("reverse_cumsum", [] {
  Tensor x = input("x", f32, {"M", "N"}), out = output("out", f32, x.shape());
  Tile backwards = (dim("N") - 1) - iota({"N"}, 0);
  assemble(gather(cumsum(gather(x, backwards, 1), 1), backwards, 1), out);
});

Kernel argmax_middle_axis("argmax_middle_axis", [] {
  Tensor x = input("x", f32, {"B", "M", "N"}), out = output("out", i64, {"B", "N"});
  assemble(squeeze(argmax(x, 1), 1), out);
});
