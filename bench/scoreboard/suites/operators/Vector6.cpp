#include <tile/tile.h>

using namespace tile;

static Tile sum_of_matrix(Tile x) { return reduce_sum(reduce_sum(x, 1), 0); }

static Tile as_float(Index size) { return cast(full({1}, 0, i64) + size, f32); }

Kernel masked_mean_pool("masked_mean_pool", [] {
  Tensor hidden = input("hidden", bf16, {"B", "T", "D"}), mask = input("mask", i64, {"B", "T"});
  Tile weight = unsqueeze(cast(mask, f32), 2);
  Tile mean = reduce_sum(cast(hidden, f32) * weight, 1) / max(reduce_sum(weight, 1), 1);
  assemble(cast(squeeze(mean, 1), bf16), output("out", bf16, {"B", "D"}));
});

Kernel separable_blur_5x5("separable_blur_5x5", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), taps = input("taps", f32, {5});
  Tensor out = output("out", f32, x.shape());
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 1))
      for (Index top : loop(0, dim("H"), 32))
        for (Index left : loop(0, dim("W"), 128)) {
          Tile patch = fill_padding(view(x, {36, 132}, {n, c, top - 2, left - 2}), 0);
          Tile across = full({36, 128}, 0, f32), down = full({32, 128}, 0, f32);
          for (int i = 0; i < 5; ++i)
            across += view(patch, {36, 128}, {0, i}) * view(taps, {1}, {i});
          for (int i = 0; i < 5; ++i)
            down += view(across, {32, 128}, {i, 0}) * view(taps, {1}, {i});
          assemble(down, {n, c, top, left}, out);
        }
});

Kernel frobenius_normalize("frobenius_normalize", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), out = output("out", f32, x.shape());
  Tensor flat = reshape(x, {dim("N") * dim("C") * dim("H") * dim("W")});
  assemble(x * rsqrt(reduce_sum(flat * flat, 0)), out);
});

Kernel smooth_l1_loss("smooth_l1_loss", [] {
  Tensor prediction = input("prediction", f32, {"M", "N"}), target = input("target", f32, {"M", "N"});
  Tile gap = abs(prediction - target);
  Tile total = sum_of_matrix(where(gap < 1, 0.5 * gap * gap, gap - 0.5));
  assemble(squeeze(total, 0) / as_float(dim("M") * dim("N")), output("loss", f32, {1}));
});

Kernel factorization_machine("factorization_machine", [] {
  Tensor ids = input("ids", i64, {"B", "F"}), factors = input("factors", f32, {"V", "D"});
  Tensor weights = input("weights", f32, {"V"}), out = output("out", f32, {"B"});
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 64)) {
    Tile sum = full({64, width}, 0, f32), squares = full({64, width}, 0, f32), linear = full({64}, 0, f32);
    for (Index f : loop(0, dim("F"), 1)) {
      Tile id = fill_padding(ids[{{b, 64}, drop(f)}], -1);
      Tile factor = gather(factors, id, 0);
      sum += factor;
      squares += factor * factor;
      linear += gather(weights, id, 0);
    }
    assemble(linear + 0.5 * squeeze(reduce_sum(sum * sum - squares, 1), 1), {b}, out);
  }
});

Kernel cast_transpose_fp8("cast_transpose_fp8", [] {
  Tensor x = input("x", bf16, {"M", "N"}), scale = input("scale", f32, {1});
  Tensor q = output("q", f8e4m3, {"M", "N"}), q_t = output("q_t", f8e4m3, {"N", "M"});
  Tensor running_max = inout("running_max", f32, {1});
  for (Index m : parallel_loop(0, dim("M"), 128))
    for (Index n : parallel_loop(0, dim("N"), 128)) {
      Tile block = cast(view(x, {128, 128}, {m, n}), f32);
      Tile narrow = cast(block * scale, f8e4m3);
      assemble(narrow, {m, n}, q);
      assemble(transpose(narrow), {n, m}, q_t);
      atomic_max(squeeze(reduce_max(reduce_max(abs(block), 1), 0), 0), {0}, running_max);
    }
});

Kernel adafactor("adafactor", [] {
  Tensor p = inout("p", f32, {"R", "C"}), g = input("g", f32, {"R", "C"});
  Tensor row_moment = inout("row_moment", f32, {"R", 1}), column_moment = inout("column_moment", f32, {1, "C"});
  Tile lr = scalar("lr", f32), beta = scalar("beta", f32);
  Tile square = g * g + 1e-30;
  assemble(beta * row_moment + (1 - beta) * reduce_sum(square, 1) / as_float(dim("C")), row_moment);
  assemble(beta * column_moment + (1 - beta) * reduce_sum(square, 0) / as_float(dim("R")), column_moment);
  Tile row_mean = reduce_sum(row_moment, 0) / as_float(dim("R"));
  Tile update = g * rsqrt(row_moment / row_mean) * rsqrt(column_moment);
  Tile rms = sqrt(sum_of_matrix(update * update) / as_float(dim("R") * dim("C")));
  assemble(p - update * (lr / max(rms, 1)), p);
});

Kernel snake_activation("snake_activation", [] {
  Tensor x = input("x", bf16, {"B", "C", "T"}), out = output("out", bf16, x.shape());
  Tensor log_alpha = input("log_alpha", f32, {"C", 1}), log_beta = input("log_beta", f32, {"C", 1});
  Tile wide = cast(x, f32), wave = sin(wide * exp(log_alpha));
  assemble(cast(wide + wave * wave * exp(-log_beta), bf16), out);
});

Kernel nv12_to_planar_rgb("nv12_to_planar_rgb", [] {
  Tensor luma = input("luma", u8, {"N", "H", "W"});
  Tensor chroma = input("chroma", u8, {"N", dim("H") / 2, dim("W") / 2, 2});
  Tensor rgb = output("rgb", f16, {"N", 3, "H", "W"});
  auto doubled = [](Tile t) { return reshape(broadcast(reshape(t, {8, 1, 64, 1}), {8, 2, 64, 2}), {16, 128}); };
  for (Index n : loop(0, dim("N"), 1))
    for (Index top : loop(0, dim("H"), 16))
      for (Index left : loop(0, dim("W"), 128)) {
        Tile y = (cast(view(luma, {16, 128}, {n, top, left}), f32) - 16) * (1.0 / 219);
        Tile uv = (cast(fill_padding(view(chroma, {8, 64, 2}, {n, top / 2, left / 2, 0}), 0), f32) - 128) * (1.0 / 224);
        Tile u = doubled(view(uv, {8, 64, 1}, {0, 0, 0})), v = doubled(view(uv, {8, 64, 1}, {0, 0, 1}));
        Tile planes[] = {y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u};
        for (int c = 0; c < 3; ++c)
          assemble(cast(clamp(planes[c], 0, 1), f16), {n, c, top, left}, rgb);
      }
});

Kernel unfold_3x3("unfold_3x3", [] {
  Tensor x = input("x", f16, {"N", "C", "H", "W"}), out = output("out", f16, {"N", "C", 9, "H", "W"});
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 1))
      for (int tap = 0; tap < 9; ++tap)
        out[{n, c, tap, all, all}] = fill_padding(view(x, {"H", "W"}, {n, c, tap / 3 - 1, tap % 3 - 1}), 0);
});

Kernel integral_image("integral_image", [] {
  Tensor image = input("image", u8, {"N", "H", "W"});
  assemble(cumsum(cumsum(cast(image, i32), 2), 1), output("out", i32, image.shape()));
});

Kernel top_4_expert_gates("top_4_expert_gates", [] {
  Tensor logits = input("logits", f32, {"T", "E"});
  Tensor gates = output("gates", f32, {"T", 4}), experts = output("experts", i64, {"T", 4});
  for (Index t : loop(0, dim("T"), 32)) {
    auto best = top_k(view(logits, {32, all}, {t, 0}), 4, 1);
    Tile e = exp(best.values - reduce_max(best.values, 1));
    assemble(e / reduce_sum(e, 1), {t, 0}, gates);
    assemble(best.indices, {t, 0}, experts);
  }
});
