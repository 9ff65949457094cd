#include <tile/tile.h>

using namespace tile;

Kernel avg_pool_1d("avg_pool_1d", [] {
  const int window = 8, pad = 4;
  Tensor x = input("x", f32, {"B", "C", "L"});
  Index length = dim("L") + (2 * pad - window + 1);
  Tensor out = output("out", f32, {"B", "C", length});
  for (Index b : loop(0, dim("B"), 1))
    for (Index c : loop(0, dim("C"), 1))
      for (Index t : loop(0, length, 1024)) {
        Tile sum = full({1024}, 0, f32);
        for (int k = 0; k < window; ++k)
          sum += fill_padding(view(x, {1024}, {b, c, t + (k - pad)}), 0);
        assemble(sum / window, {b, c, t}, out);
      }
});

Kernel depthwise_conv_3x3_nhwc("depthwise_conv_3x3_nhwc", [] {
  Tensor x = input("x", f16, {"N", "H", "W", "C"}), weight = input("weight", f16, {3, 3, "C"});
  Tensor bias = input("bias", f16, {"C"}), out = output("out", f16, x.shape());
  for (Index n : loop(0, dim("N"), 1))
    for (Index h : loop(0, dim("H"), 4))
      for (Index w : loop(0, dim("W"), 8))
        for (Index c : loop(0, dim("C"), 64)) {
          Tile sum = full({4, 8, 64}, 0, f32);
          for (int i = 0; i < 3; ++i)
            for (int j = 0; j < 3; ++j) {
              Tile pixels = fill_padding(view(x, {4, 8, 64}, {n, h + (i - 1), w + (j - 1), c}), 0);
              sum += cast(pixels, f32) * view(weight, {64}, {i, j, c});
            }
          assemble(cast(clamp(sum + view(bias, {64}, {c}), 0, 6), f16), {n, h, w, c}, out);
        }
});

static Tile sum_of_all(Tile t) {
  for (int axis = t.rank() - 1; axis >= 0; --axis)
    t = reduce_sum(t, axis);
  return t;
}

Kernel batch_norm_training("batch_norm_training", [] {
  Tensor x = input("x", bf16, {"N", "C", "H", "W"});
  Tensor weight = input("weight", f32, {"C"}), bias = input("bias", f32, {"C"});
  Tensor out = output("out", bf16, x.shape());
  Tensor means = output("mean", f32, {"C"}), rstds = output("rstd", f32, {"C"});
  Index count = dim("N") * dim("H") * dim("W");
  for (Index c : loop(0, dim("C"), 1)) {
    Tile channel = cast(x[{all, drop(c), all, all}], f32);
    Tile mean = sum_of_all(channel) / count;
    Tile rstd = rsqrt(sum_of_all(channel * channel) / count - mean * mean + 1e-5);
    out[{all, drop(c), all, all}] = cast((channel - mean) * rstd * view(weight, {1}, {c}) + view(bias, {1}, {c}), bf16);
    assemble(reshape(mean, {1}), {c}, means);
    assemble(reshape(rstd, {1}), {c}, rstds);
  }
});

Kernel log_softmax_over_channels("log_softmax_over_channels", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), out = output("out", f32, x.shape());
  Tile shifted = x - reduce_max(x, 1);
  assemble(shifted - log(reduce_sum(exp(shifted), 1)), out);
});

Kernel sigmoid_focal_loss("sigmoid_focal_loss", [] {
  Tensor logits = input("logits", f32, {"A", "K"}), targets = input("targets", f32, {"A", "K"});
  Tensor loss = output("loss", f32, {1, 1});
  Tile alpha = scalar("alpha", f32), p = sigmoid(logits);
  Tile entropy = max(logits, 0) - logits * targets + log(1 + exp(-abs(logits)));
  Tile miss = 1 - (p * targets + (1 - p) * (1 - targets));
  Tile balance = alpha * targets + (1 - alpha) * (1 - targets);
  assemble(sum_of_all(balance * entropy * miss * miss) / dim("A"), loss);
});

Kernel embedding_bag_mean("embedding_bag_mean", [] {
  Tensor table = input("table", f32, {"V", "D"}), indices = input("indices", i64, {"B", "L"});
  Tensor out = output("out", f32, {"B", "D"});
  for (Index b : loop(0, dim("B"), 1))
    assemble(reduce_sum(gather(table, indices[{b, all}], 0), 0) / dim("L"), {b, 0}, out);
});

Kernel dequantize_int4_groups("dequantize_int4_groups", [] {
  const int group = 128;
  Tensor packed = input("packed", u8, {"N", "Bytes"});
  Tensor scales = input("scales", f16, {"N", "G"}), zeros = input("zeros", u8, {"N", "G"});
  Tensor out = output("out", f16, {"N", 2 * dim("Bytes")});
  require_equal(dim("G") * group, 2 * dim("Bytes"), "each group has a scale");
  for (Index n : loop(0, dim("N"), 32))
    for (Index g : loop(0, dim("G"), 1)) {
      Tile q = cast(unpack_4bit(view(packed, {32, group / 2}, {n, g * (group / 2)}), u4), f16);
      assemble((q - cast(view(zeros, {32, 1}, {n, g}), f16)) * view(scales, {32, 1}, {n, g}), {n, g * group}, out);
    }
});

Kernel lion("lion", [] {
  Tensor p = inout("p", f32, {"N"}), average = inout("average", f32, {"N"}), g = input("g", bf16, {"N"});
  Tile lr = scalar("lr", f32), beta1 = scalar("beta1", f32), beta2 = scalar("beta2", f32), decay = scalar("decay", f32);
  for (Index i : loop(0, dim("N"), 2048)) {
    Tile gradient = cast(view(g, {2048}, {i}), f32), m = view(average, {2048}, {i});
    Tile blend = beta1 * m + (1 - beta1) * gradient;
    Tile sign = cast(blend > 0, f32) - cast(blend < 0, f32);
    assemble(view(p, {2048}, {i}) * (1 - lr * decay) - lr * sign, {i}, p);
    assemble(beta2 * m + (1 - beta2) * gradient, {i}, average);
  }
});

struct Neighbours {
  Tile low, high, share;
};

static Neighbours neighbours(Tile positions, Index from, Index to) {
  Tile source = max((cast(positions, f32) + 0.5) * from / to - 0.5, 0);
  Tile low = cast(floor(source), i32);
  return {low, min(low + 1, from - 1), source - low};
}

Kernel resize_bilinear("resize_bilinear", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), out = output("out", f32, {"N", "C", "OutH", "OutW"});
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 1))
      for (Index h : loop(0, dim("OutH"), 16))
        for (Index w : loop(0, dim("OutW"), 128)) {
          Neighbours row = neighbours(iota({16}, 0) + h, dim("H"), dim("OutH"));
          Neighbours column = neighbours(iota({128}, 0) + w, dim("W"), dim("OutW"));
          auto along = [&](Tile rows) {
            Tile lines = gather(x[{n, c, all, all}], rows, 0);
            return gather(lines, column.low, 1) * (1 - column.share) + gather(lines, column.high, 1) * column.share;
          };
          Tile down = unsqueeze(row.share, 1);
          assemble(along(row.low) * (1 - down) + along(row.high) * down, {n, c, h, w}, out);
        }
});

Kernel shifted_window_partition("shifted_window_partition", [] {
  const int window = 7, shift = 3;
  Tensor x = input("x", bf16, {"B", "H", "W", "C"});
  Index down = dim("H") / window, across = dim("W") / window;
  Tensor out = output("out", bf16, {dim("B") * down * across, window, window, "C"});
  for (Index b : loop(0, dim("B"), 1))
    for (Index i : parallel_loop(0, down, 1))
      for (Index j : parallel_loop(0, across, 1)) {
        Tile rows = (iota({window}, 0) + i * window + shift) % dim("H");
        Tile columns = (iota({window}, 0) + j * window + shift) % dim("W");
        out[{(b * down + i) * across + j, all, all, all}] = gather(gather(x[{b, all, all, all}], rows, 0), columns, 1);
      }
});

Kernel masked_cumsum("masked_cumsum", [] {
  Tensor x = input("x", f32, {"M", "N"}), mask = input("mask", boolean, {"M", "N"});
  assemble(cumsum(where(mask, x, 0), 1), output("out", f32, x.shape()));
});

Kernel best_class_and_score("best_class_and_score", [] {
  Tensor logits = input("logits", f16, {"A", "K"});
  Tensor scores = output("scores", f16, {"A"}), classes = output("classes", i64, {"A"});
  for (Index a : loop(0, dim("A"), 64)) {
    Tile rows = view(logits, {64, all}, {a, 0});
    assemble(cast(sigmoid(squeeze(reduce_max(rows, 1), 1)), f16), {a}, scores);
    assemble(squeeze(argmax(rows, 1), 1), {a}, classes);
  }
});
