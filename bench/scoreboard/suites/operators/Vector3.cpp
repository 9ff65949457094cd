#include <tile/tile.h>

using namespace tile;

Kernel global_avg_pool_nhwc("global_avg_pool_nhwc", [] {
  Tensor x = input("x", bf16, {"N", "H", "W", "C"}), out = output("out", bf16, {"N", "C"});
  Tile sum = reduce_sum(reduce_sum(x, 2), 1);
  assemble(cast(squeeze(squeeze(sum, 2), 1) / (dim("H") * dim("W")), bf16), out);
});

Kernel heat_step_3d("heat_step_3d", [] {
  Tensor u = input("u", f32, {"D", "H", "W"});
  Index depth = dim("D") - 2, height = dim("H") - 2, width = dim("W") - 2;
  Tensor out = output("out", f32, {depth, height, width});
  auto at = [&](int z, int y, int x) { return view(u, {depth, height, width}, {1 + z, 1 + y, 1 + x}); };
  Tile around = at(-1, 0, 0) + at(1, 0, 0) + at(0, -1, 0) + at(0, 1, 0) + at(0, 0, -1) + at(0, 0, 1);
  Tile centre = at(0, 0, 0);
  assemble(centre + scalar("rate", f32) * (around - 6 * centre), out);
});

Kernel instance_norm("instance_norm", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), out = output("out", f32, x.shape());
  Index planes = dim("N") * dim("C"), pixels = dim("H") * dim("W");
  Tensor from = reshape(x, {planes, pixels}), to = reshape(out, {planes, pixels});
  for (Index p : loop(0, planes, 1)) {
    Tile plane = view(from, {1, all}, {p, 0});
    Tile centred = plane - reduce_sum(plane, 1) / pixels;
    assemble(centred * rsqrt(reduce_sum(centred * centred, 1) / pixels + 1e-5), {p, 0}, to);
  }
});

Kernel layer_norm_over_channels("layer_norm_over_channels", [] {
  Tensor x = input("x", bf16, {"N", "C", "Pixels"});
  Tensor weight = input("weight", bf16, {"C"}), bias = input("bias", bf16, {"C"});
  Tensor out = output("out", bf16, x.shape());
  for (Index n : loop(0, dim("N"), 1))
    for (Index p : loop(0, dim("Pixels"), 64)) {
      Tile pixels = cast(view(x, {all, 64}, {n, 0, p}), f32);
      Tile centred = pixels - reduce_sum(pixels, 0) / dim("C");
      Tile unit = centred * rsqrt(reduce_sum(centred * centred, 0) / dim("C") + 1e-6);
      assemble(cast(unit * unsqueeze(weight, 1) + unsqueeze(bias, 1), bf16), {n, 0, p}, out);
    }
});

static Tile distance(Tile a, Tile b) {
  Tile difference = a - b + 1e-6;
  return sqrt(reduce_sum(difference * difference, 1));
}

Kernel triplet_margin_loss("triplet_margin_loss", [] {
  Tensor anchor = input("anchor", f32, {"B", "D"});
  Tensor positive = input("positive", f32, {"B", "D"}), negative = input("negative", f32, {"B", "D"});
  Tile losses = max(distance(anchor, positive) - distance(anchor, negative) + scalar("margin", f32), 0);
  assemble(reduce_sum(losses, 0) / dim("B"), output("loss", f32, {1, 1}));
});

Kernel combine_experts("combine_experts", [] {
  Tensor rows = input("rows", bf16, {"R", "D"});
  Tensor slots = input("slots", i64, {"T", "K"}), weights = input("weights", f32, {"T", "K"});
  Tensor out = output("out", bf16, {"T", "D"});
  const int experts = static_dim("K");
  for (Index t : loop(0, dim("T"), 1))
    for (Index d : loop(0, dim("D"), 1024)) {
      Tile sum = full({1024}, 0, f32);
      for (int k = 0; k < experts; ++k)
        sum += view(rows, {1024}, {read_index(slots, {t, k}), d}) * view(weights, {1}, {t, k});
      assemble(cast(sum, bf16), {t, d}, out);
    }
});

Kernel quantize_fp8_blocks("quantize_fp8_blocks", [] {
  Tensor w = input("w", bf16, {"N", "K"}), q = output("q", f8e4m3, {"N", "K"});
  Tensor scales = output("scales", f32, {ceil_div(dim("N"), 128), ceil_div(dim("K"), 128)});
  for (Index i : loop(0, scales.dim(0), 1))
    for (Index j : loop(0, scales.dim(1), 1)) {
      Tile block = cast(view(w, {128, 128}, {i * 128, j * 128}), f32);
      Tile scale = max(reduce_max(reduce_max(abs(block), 1), 0), 1e-4) / 448;
      assemble(cast(block / scale, f8e4m3), {i * 128, j * 128}, q);
      assemble(scale, {i, j}, scales);
    }
});

Kernel rowwise_adagrad("rowwise_adagrad", [] {
  Tensor table = inout("table", f32, {"V", "D"}), squares = inout("squares", f32, {"V", 1});
  Tensor g = input("g", f32, {"V", "D"});
  Tile lr = scalar("lr", f32);
  for (Index v : loop(0, dim("V"), 32)) {
    Tile gradient = view(g, {32, all}, {v, 0});
    Tile total = view(squares, {32, 1}, {v, 0}) + reduce_sum(gradient * gradient, 1) / dim("D");
    assemble(total, {v, 0}, squares);
    assemble(view(table, {32, all}, {v, 0}) - lr * gradient / (sqrt(total) + 1e-8), {v, 0}, table);
  }
});

// Bilinear, with aligned corners and zeros outside the image.
Kernel grid_sample("grid_sample", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), grid = input("grid", f32, {"N", "OutH", "OutW", 2});
  Tensor out = output("out", f32, {"N", "C", "OutH", "OutW"});
  Index height = dim("H"), width = dim("W"), count = dim("OutH") * dim("OutW");
  Tensor images = reshape(x, {"N", "C", height * width}), points = reshape(grid, {"N", count, 2});
  Tensor samples = reshape(out, {"N", "C", count});
  for (Index n : loop(0, dim("N"), 1))
    for (Index p : loop(0, count, 256)) {
      Tile across = (points[{n, {p, 256}, drop(0)}] + 1) * 0.5 * (width - 1);
      Tile down = (points[{n, {p, 256}, drop(1)}] + 1) * 0.5 * (height - 1);
      auto corner = [&](int i, int j) {
        Tile row = cast(floor(down), i32) + i, column = cast(floor(across), i32) + j;
        Tile inside = row >= 0 && row < height && column >= 0 && column < width;
        Tile share = (1 - abs(down - row)) * (1 - abs(across - column));
        return gather(images[{n, all, all}], where(inside, row * width + column, -1), 1) * share;
      };
      assemble(corner(0, 0) + corner(0, 1) + corner(1, 0) + corner(1, 1), {n, 0, p}, samples);
    }
});

Kernel pixel_shuffle("pixel_shuffle", [] {
  Tensor x = input("x", f16, {"N", "C", "H", "W"});
  Tensor out = output("out", f16, {"N", dim("C") / 4, 2 * dim("H"), 2 * dim("W")});
  Index planes = dim("N") * (dim("C") / 4);
  Tile phases = reshape(x, {planes, 2, 2, "H", "W"});
  assemble(transpose(phases, {0, 3, 1, 4, 2}), reshape(out, {planes, "H", 2, "W", 2}));
});

Kernel cumprod_over_time("cumprod_over_time", [] {
  Tensor gates = input("gates", f32, {"B", "T", "D"}), out = output("out", f32, gates.shape());
  for (Index b : loop(0, dim("B"), 1))
    for (Index d : loop(0, dim("D"), 64))
      assemble(cumprod(view(gates, {all, 64}, {b, 0, d}), 0), {b, 0, d}, out);
});

Kernel heatmap_peaks("heatmap_peaks", [] {
  Tensor maps = input("maps", f32, {"N", "J", "H", "W"});
  Tensor peaks = output("peaks", f32, {"N", "J", 1}), places = output("places", i64, {"N", "J", 2});
  Tile flat = reshape(maps, {"N", "J", dim("H") * dim("W")});
  Tile best = argmax(flat, 2);
  assemble(reduce_max(flat, 2), peaks);
  assemble(concat(best % dim("W"), best / dim("W"), 2), places);
});
