#include <tile/tile.h>

using namespace tile;

Kernel attentive_statistics_pool("attentive_statistics_pool", [] {
  Tensor x = input("x", f16, {"B", "C", "T"}), scores = input("scores", f16, x.shape());
  Tensor lengths = input("lengths", i32, {"B", 1, 1});
  Tile masked = where(iota({1, 1, "T"}, 2) < lengths, cast(scores, f32), -1e30);
  Tile e = exp(masked - reduce_max(masked, 2)), weights = e / reduce_sum(e, 2);
  Tile mean = reduce_sum(weights * x, 2), centred = x - mean;
  Tile deviation = sqrt(max(reduce_sum(weights * centred * centred, 2), 1e-12));
  assemble(cast(squeeze(mean, 2), f16), output("mean", f16, {"B", "C"}));
  assemble(cast(squeeze(deviation, 2), f16), output("deviation", f16, {"B", "C"}));
});

Kernel structural_similarity_3x3("structural_similarity_3x3", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), y = input("y", f32, x.shape());
  Tensor out = output("out", f32, {"N", "C", dim("H") - 2, dim("W") - 2});
  auto window_mean = [&](Tile t) {
    Tile sum = full(out.shape(), 0, f32);
    for (int dy = 0; dy < 3; ++dy)
      for (int dx = 0; dx < 3; ++dx)
        sum += view(t, out.shape(), {0, 0, dy, dx});
    return sum / 9;
  };
  Tile mean_x = window_mean(x), mean_y = window_mean(y);
  Tile squares = mean_x * mean_x + mean_y * mean_y, product = mean_x * mean_y;
  Tile variances = window_mean(x * x + y * y) - squares, covariance = window_mean(x * y) - product;
  Tile similarity = (2 * product + 1e-4) * (2 * covariance + 9e-4) / ((squares + 1e-4) * (variances + 9e-4));
  assemble(clamp((1 - similarity) / 2, 0, 1), out);
});

// As in DoRA, each column of the updated weight is given a learned length.
Kernel column_weight_norm("column_weight_norm", [] {
  Tensor w = input("w", bf16, {"R", "C"}), update = input("update", bf16, {"R", "C"});
  Tensor magnitude = input("magnitude", f32, {"C"}), out = output("out", bf16, {"R", "C"});
  for (Index c : loop(0, dim("C"), 64)) {
    Tile v = cast(view(w, {all, 64}, {0, c}), f32) + view(update, {all, 64}, {0, c});
    assemble(cast(v * (view(magnitude, {64}, {c}) * rsqrt(reduce_sum(v * v, 0))), bf16), {0, c}, out);
  }
});

// Each side of a box is a distribution over bins, and its target lies between two of them.
Kernel distribution_focal_loss("distribution_focal_loss", [] {
  Tensor logits = input("logits", f16, {"M", 4, 16}), targets = input("targets", f32, {"M", 4});
  Tensor loss = output("loss", f32, {"M"});
  for (Index m : loop(0, dim("M"), 64)) {
    Tile x = cast(view(logits, {64, 4, 16}, {m, 0, 0}), f32), target = unsqueeze(view(targets, {64, 4}, {m, 0}), 2);
    Tile peak = reduce_max(x, 2), lse = peak + log(reduce_sum(exp(x - peak), 2));
    Tile left = cast(floor(target), i32), share = target - floor(target);
    Tile sides = lse - (1 - share) * gather(x, left, 2) - share * gather(x, left + 1, 2);
    assemble(reshape(reduce_sum(sides, 1) / 4, {64}), {m}, loss);
  }
});

// A quarter of the frequencies follow a token's time, and the rest its row and its column equally.
Kernel multimodal_rotary_embedding("multimodal_rotary_embedding", [] {
  Tensor x = input("x", bf16, {"T", "H", "D"}), positions = input("positions", i64, {3, "T"});
  Tensor table = input("table", f32, {"P", "D"}), out = output("out", bf16, x.shape());
  const int half = static_dim("D") / 2;
  for (Index t : loop(0, dim("T"), 1)) {
    auto factors = [&](int offset) {
      auto along = [&](int axis) { return view(table, {half}, {read_index(positions, {axis, t}), offset}); };
      Tile frequency = iota({half}, 0);
      return where(frequency < half / 4, along(0), where(frequency < half * 5 / 8, along(1), along(2)));
    };
    Tile c = factors(0), s = factors(half);
    Tile low = view(x, {all, half}, {t, 0, 0}), high = view(x, {all, half}, {t, 0, half});
    assemble(cast(low * c - high * s, bf16), {t, 0, 0}, out);
    assemble(cast(high * c + low * s, bf16), {t, 0, half}, out);
  }
});

// Four bits, with a step for each row.
Kernel learned_step_quantize_backward("learned_step_quantize_backward", [] {
  Tensor w = input("w", bf16, {"R", "C"}), grad = input("grad", bf16, {"R", "C"}), step = input("step", f32, {"R", 1});
  Tile level = w / step, inside = level >= -8 && level <= 7;
  Tile slope = where(inside, rint(level) - level, clamp(level, -8, 7));
  assemble(where(inside, grad, 0), output("grad_w", bf16, {"R", "C"}));
  assemble(reduce_sum(grad * slope, 1) * scalar("gain", f32), output("grad_step", f32, {"R", 1}));
});

// The second moment is kept as its root, which needs half the range.
Kernel adam_8bit_states("adam_8bit_states", [] {
  Tensor p = inout("p", f32, {"B", 256}), g = input("g", bf16, {"B", 256});
  Tensor mean = inout("mean", i8, {"B", 256}), root = inout("root", u8, {"B", 256});
  Tensor mean_scale = inout("mean_scale", f32, {"B", 1}), root_scale = inout("root_scale", f32, {"B", 1});
  Tile lr = scalar("lr", f32);
  for (Index b : loop(0, dim("B"), 8)) {
    auto blocks = [&](Tensor t) { return cast(view(t, {8, all}, {b, 0}), f32); };
    Tile grad = blocks(g), old_root = blocks(root) * blocks(root_scale);
    Tile m = 0.9 * blocks(mean) * blocks(mean_scale) + 0.1 * grad;
    Tile r = sqrt(0.99 * old_root * old_root + 0.01 * grad * grad);
    Tile m_scale = max(reduce_max(abs(m), 1), 1e-12) / 127, r_scale = max(reduce_max(r, 1), 1e-12) / 255;
    assemble(blocks(p) - lr * m / (r + 1e-8), {b, 0}, p);
    assemble(cast(m / m_scale, i8), {b, 0}, mean);
    assemble(cast(r / r_scale, u8), {b, 0}, root);
    assemble(m_scale, {b, 0}, mean_scale);
    assemble(r_scale, {b, 0}, root_scale);
  }
});

Kernel dynamic_tanh_backward("dynamic_tanh_backward", [] {
  Tensor x = input("x", bf16, {"M", "N"}), grad = input("grad", bf16, {"M", "N"});
  Tensor alpha = input("alpha", f32, {1}), gain = input("gain", f32, {"N"});
  Tile t = tanh(alpha * x), inner = grad * gain * (1 - t * t);
  assemble(cast(inner * alpha, bf16), output("grad_x", bf16, {"M", "N"}));
  assemble(reduce_sum(squeeze(reduce_sum(inner * x, 0), 0), 0), output("grad_alpha", f32, {1}));
  assemble(squeeze(reduce_sum(grad * t, 0), 0), output("grad_gain", f32, {"N"}));
  assemble(squeeze(reduce_sum(grad, 0), 0), output("grad_bias", f32, {"N"}));
});

// The last step of an inverse short-time Fourier transform, where a frame is four hops long.
Kernel overlap_add("overlap_add", [] {
  Tensor frames = input("frames", f32, {"B", "F", "N"}), window = input("window", f32, {"N"});
  const int hop = static_dim("N") / 4;
  Tensor out = output("out", f32, {"B", dim("F") + 3, hop});
  for (Index b : loop(0, dim("B"), 1))
    for (Index f : loop(0, dim("F") + 3, 8)) {
      Tile sum = full({8, hop}, 0, f32), envelope = full({8, hop}, 0, f32);
      for (int part = 0; part < 4; ++part) {
        Tile w = view(window, {hop}, {part * hop}), frame = iota({8, 1}, 0) + (f - part);
        sum += fill_padding(view(frames, {8, hop}, {b, f - part, part * hop}), 0) * w;
        envelope += where(frame >= 0 && frame < dim("F"), w * w, 0);
      }
      assemble(sum / envelope, {b, f, 0}, out);
    }
});

Kernel sampling_penalties("sampling_penalties", [] {
  Tensor logits = input("logits", f32, {"B", "V"}), history = input("history", i64, {"B", "T"});
  Tensor repetition = input("repetition", f32, {"B", 1}), frequency = input("frequency", f32, {"B", 1});
  Tensor presence = input("presence", f32, {"B", 1}), counts = temporary(i32, {"B", "V"});
  assemble(full(counts.shape(), 0, i32), counts);
  scatter_add(full(history.shape(), 1, i32), history, 1, {0, 0}, counts);
  Tile penalised = where(logits > 0, logits / repetition, logits * repetition) - frequency * counts - presence;
  assemble(where(counts > 0, penalised, logits), output("out", f32, {"B", "V"}));
});

// The height and the width are even.
Kernel patch_merging_layer_norm("patch_merging_layer_norm", [] {
  Tensor x = input("x", bf16, {"B", "H", "W", "C"});
  const int channels = static_dim("C"), width = 4 * channels;
  Tensor gain = input("gain", bf16, {width}), bias = input("bias", bf16, {width});
  Index rows = dim("B") * (dim("H") / 2), columns = dim("W") / 2;
  Tensor out = output("out", bf16, {"B", dim("H") / 2, columns, width});
  Tensor from = reshape(x, {rows, 2, columns, 2, channels}), to = reshape(out, {rows, columns, width});
  for (Index r : loop(0, rows, 1))
    for (Index c : loop(0, columns, 4)) {
      auto corner = [&](int dy, int dx) { return cast(from[{r, dy, {c, 4}, drop(dx), all}], f32); };
      Tile merged = concat(concat(corner(0, 0), corner(1, 0), 1), concat(corner(0, 1), corner(1, 1), 1), 1);
      Tile centred = merged - reduce_sum(merged, 1) / width;
      Tile unit = centred * rsqrt(reduce_sum(centred * centred, 1) / width + 1e-5);
      assemble(cast(unit * gain + bias, bf16), {r, c, 0}, to);
    }
});

// Each token mixes its four residual streams, and adds a share of the layer's result to each.
Kernel hyper_connection_mix("hyper_connection_mix", [] {
  Tensor streams = input("streams", bf16, {"T", 4, "D"}), y = input("y", bf16, {"T", "D"});
  Tensor mix = input("mix", f32, {"T", 4, 4}), share = input("share", f32, {"T", 4, 1});
  Tensor out = output("out", bf16, streams.shape());
  for (Index t : loop(0, dim("T"), 1))
    for (Index d : loop(0, dim("D"), 1024)) {
      Tile sum = share[{t, all, all}] * y[{t, {d, 1024}}];
      for (int i = 0; i < 4; ++i)
        sum += mix[{t, all, {i, 1}}] * streams[{t, i, {d, 1024}}];
      out[{t, all, {d, 1024}}] = cast(sum, bf16);
    }
});
