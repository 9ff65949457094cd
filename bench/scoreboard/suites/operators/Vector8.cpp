#include <tile/tile.h>

using namespace tile;

// Each index is a position in its own plane of the output.
Kernel max_unpool_2d("max_unpool_2d", [] {
  Tensor x = input("x", f16, {"N", "C", "H", "W"}), indices = input("indices", i64, x.shape());
  Tensor out = output("out", f16, {"N", "C", dim("H") * 2, dim("W") * 2});
  Index planes = dim("N") * dim("C"), pixels = dim("H") * dim("W");
  Tensor from = reshape(x, {planes, pixels}), places = reshape(indices, {planes, pixels});
  Tensor to = reshape(out, {planes, pixels * 4});
  assemble(full(out.shape(), 0, f16), out);
  scatter(from, places, 1, {0, 0}, to);
});

// Eighth order in space, with no pressure beyond the edges.
Kernel acoustic_wave_step("acoustic_wave_step", [] {
  Tensor now = input("now", f32, {"Z", "X"}), before = input("before", f32, {"Z", "X"});
  Tensor courant = input("courant", f32, {"Z", "X"}), next = output("next", f32, {"Z", "X"});
  const double taps[] = {-205.0 / 72, 8.0 / 5, -1.0 / 5, 8.0 / 315, -1.0 / 560};
  for (Index z : loop(0, dim("Z"), 32))
    for (Index x : loop(0, dim("X"), 128)) {
      auto at = [&](int dz, int dx) { return fill_padding(view(now, {32, 128}, {z + dz, x + dx}), 0); };
      Tile centre = at(0, 0), laplacian = 2 * taps[0] * centre;
      for (int r = 1; r <= 4; ++r)
        laplacian += taps[r] * (at(-r, 0) + at(r, 0) + at(0, -r) + at(0, r));
      Tile c = view(courant, {32, 128}, {z, x});
      assemble(2 * centre - view(before, {32, 128}, {z, x}) + c * c * laplacian, {z, x}, next);
    }
});

Kernel group_norm_backward("group_norm_backward", [] {
  Tensor x = input("x", f32, {"N", "C", "P"}), grad = input("grad", f32, x.shape());
  Tensor mean = input("mean", f32, {"N", "G"}), rstd = input("rstd", f32, {"N", "G"});
  Tensor weight = input("weight", f32, {"C"}), grad_x = output("grad_x", f32, x.shape());
  Tensor grad_weight = output("grad_weight", f32, {"C"}), grad_bias = output("grad_bias", f32, {"C"});
  Tensor weight_parts = temporary(f32, {"N", "C"}), bias_parts = temporary(f32, {"N", "C"});
  const int channels = static_dim("C"), groups = static_dim("G"), size = channels / groups;
  for (Index n : loop(0, dim("N"), 1))
    for (Index g : loop(0, groups, 1)) {
      Index c = g * size;
      Tile r = view(rstd, {1, 1}, {n, g}), w = unsqueeze(view(weight, {size}, {c}), 1);
      Tile unit = (view(x, {size, all}, {n, c, 0}) - view(mean, {1, 1}, {n, g})) * r;
      Tile dy = view(grad, {size, all}, {n, c, 0});
      Tile dw = reduce_sum(dy * unit, 1), db = reduce_sum(dy, 1);
      Tile common = (unit * reduce_sum(dw * w, 0) + reduce_sum(db * w, 0)) / (dim("P") * size);
      assemble((dy * w - common) * r, {n, c, 0}, grad_x);
      assemble(squeeze(dw, 1), {n, c}, weight_parts);
      assemble(squeeze(db, 1), {n, c}, bias_parts);
    }
  assemble(squeeze(reduce_sum(weight_parts, 0), 0), grad_weight);
  assemble(squeeze(reduce_sum(bias_parts, 0), 0), grad_bias);
});

Kernel grpo_token_loss("grpo_token_loss", [] {
  Tensor logits = input("logits", bf16, {"M", "V"}), tokens = input("tokens", i64, {"M"});
  Tensor old = input("old", f32, {"M"}), reference = input("reference", f32, {"M"});
  Tensor advantage = input("advantage", f32, {"M"}), loss = output("loss", f32, {"M"});
  for (Index m : loop(0, dim("M"), 1)) {
    Tile peak = full({1}, -1e30, f32), total = full({1}, 0, f32);
    for (Index v : loop(0, dim("V"), 4096)) {
      Tile block = fill_padding(cast(view(logits, {4096}, {m, v}), f32), -1e30);
      Tile new_peak = max(peak, reduce_max(block, 0));
      total = total * exp(peak - new_peak) + reduce_sum(exp(block - new_peak), 0);
      peak = new_peak;
    }
    Tile log_p = cast(view(logits, {1}, {m, read_index(tokens, {m})}), f32) - peak - log(total);
    Tile ratio = exp(log_p - view(old, {1}, {m})), gap = view(reference, {1}, {m}) - log_p;
    Tile a = view(advantage, {1}, {m});
    assemble(0.04 * (exp(gap) - gap - 1) - min(ratio * a, clamp(ratio, 0.8, 1.2) * a), {m}, loss);
  }
});

Kernel embedding_backward("embedding_backward", [] {
  Tensor grad = input("grad", bf16, {"T", "D"}), tokens = input("tokens", i64, {"T"});
  Tensor table = output("table", f32, {"V", "D"});
  assemble(full(table.shape(), 0, f32), table);
  for (Index t : parallel_loop(0, dim("T"), 16))
    scatter_add(cast(view(grad, {16, all}, {t, 0}), f32), view(tokens, {16}, {t}), 0, {0, 0}, table);
});

// The gates fill the first half of a row, and each half is a multiple of 128 long.
Kernel silu_mul_quantize_fp8_groups("silu_mul_quantize_fp8_groups", [] {
  Tensor x = input("x", bf16, {"M", "N"});
  Index half = dim("N") / 2;
  Tensor out = output("out", f8e4m3, {"M", half}), scales = output("scales", f32, {"M", half / 128});
  for (Index m : loop(0, dim("M"), 32))
    for (Index g : loop(0, half / 128, 1)) {
      Tile gate = cast(view(x, {32, 128}, {m, g * 128}), f32);
      Tile y = gate * sigmoid(gate) * view(x, {32, 128}, {m, half + g * 128});
      Tile scale = max(reduce_max(abs(y), 1), 1e-10) / 448;
      assemble(cast(y / scale, f8e4m3), {m, g * 128}, out);
      assemble(scale, {m, g}, scales);
    }
});

Kernel schedule_free_adamw("schedule_free_adamw", [] {
  Tensor y = inout("y", f32, {"N"}), z = inout("z", f32, {"N"}), v = inout("v", f32, {"N"});
  Tensor g = input("g", f32, {"N"});
  Tile lr = scalar("lr", f32), share = scalar("share", f32), correction = scalar("correction", f32);
  Tile square = 0.99 * v + 0.01 * g * g;
  Tile step = g / (sqrt(square / correction) + 1e-8) + scalar("decay", f32) * y;
  Tile new_y = y + share * (z - y) + lr * (0.9 * (1 - share) - 1) * step, new_z = z - lr * step;
  assemble(new_y, y);
  assemble(new_z, z);
  assemble(square, v);
});

Kernel prelu_backward("prelu_backward", [] {
  Tensor x = input("x", f16, {"N", "C", "H", "W"}), grad = input("grad", f16, x.shape());
  Tensor slope = input("slope", f16, {"C", 1, 1});
  Tensor grad_x = output("grad_x", f16, x.shape()), grad_slope = output("grad_slope", f32, {1, "C", 1, 1});
  assemble(where(x > 0, grad, grad * slope), grad_x);
  Tile terms = cast(min(x, 0), f32) * grad;
  assemble(reduce_sum(reduce_sum(reduce_sum(terms, 3), 2), 0), grad_slope);
});

Kernel merge_attention_states("merge_attention_states", [] {
  Tensor prefix = input("prefix", bf16, {"T", "H", "D"}), suffix = input("suffix", bf16, prefix.shape());
  Tensor prefix_lse = input("prefix_lse", f32, {"H", "T"}), suffix_lse = input("suffix_lse", f32, {"H", "T"});
  Tensor out = output("out", bf16, prefix.shape()), lse = output("lse", f32, {"H", "T"});
  Tile peak = max(prefix_lse, suffix_lse);
  Tile a = exp(prefix_lse - peak), b = exp(suffix_lse - peak), total = a + b;
  assemble(cast(prefix * unsqueeze(transpose(a / total), 2) + suffix * unsqueeze(transpose(b / total), 2), bf16), out);
  assemble(peak + log(total), lse);
});

Kernel jagged_to_padded("jagged_to_padded", [] {
  Tensor values = input("values", bf16, {"T", "D"}), out = output("out", bf16, {"B", "L", "D"});
  Tensor offsets = input("offsets", i64, {dim("B") + 1});
  for (Index b : loop(0, dim("B"), 1)) {
    Index start = read_index(offsets, {b}), length = read_index(offsets, {b + 1}) - start;
    for (Index l : loop(0, dim("L"), 32)) {
      Tile rows = view(values, {32, all}, {start + l, 0}, {clamp(length - l, 0, 32), dim("D")});
      assemble(fill_padding(rows, 0), {b, l, 0}, out);
    }
  }
});

Kernel real_gated_recurrence("real_gated_recurrence", [] {
  Tensor x = input("x", bf16, {"B", "T", "D"}), input_gate = input("input_gate", bf16, x.shape());
  Tensor decay_gate = input("decay_gate", bf16, x.shape()), rate = input("rate", f32, {"D"});
  Tile a = exp(-8 * log(1 + exp(rate)) * sigmoid(cast(decay_gate, f32)));
  Tile b = sqrt(1 - a * a) * sigmoid(cast(input_gate, f32)) * x;
  assemble(cast(linear_recurrence(a, b, 1), bf16), output("out", bf16, x.shape()));
});

// A grammar allows the tokens whose bits are set.
Kernel apply_token_bitmask("apply_token_bitmask", [] {
  Tensor logits = inout("logits", f32, {"B", "V"}), mask = input("mask", i32, {"B", ceil_div(dim("V"), 32)});
  Tile banned = scalar("banned", f32);
  for (Index b : loop(0, dim("B"), 1))
    for (Index v : loop(0, dim("V"), 4096)) {
      Tile bits = (unsqueeze(view(mask, {128}, {b, v / 32}), 1) >> iota({1, 32}, 1, i32)) & 1;
      logits[{b, {v, 4096}}] = where(reshape(bits, {4096}), logits[{b, {v, 4096}}], banned);
    }
});
