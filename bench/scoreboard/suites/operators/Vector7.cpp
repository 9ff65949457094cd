#include <tile/tile.h>

#include <vector>

using namespace tile;

static Tile to_float(Index size) { return cast(full({1}, 0, i64) + size, f32); }

Kernel adaptive_avg_pool_6x6("adaptive_avg_pool_6x6", [] {
  Tensor x = input("x", bf16, {"N", "C", "H", "W"}), out = output("out", bf16, {"N", "C", 6, 6});
  const int height = static_dim("H"), width = static_dim("W");
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 16))
      for (Index i : loop(0, 6, 1))
        for (Index j : loop(0, 6, 1)) {
          Index top = i * height / 6, rows = ceil_div((i + 1) * height, 6) - top;
          Index left = j * width / 6, columns = ceil_div((j + 1) * width, 6) - left;
          Tile bin = view(x, {16, (height + 5) / 6 + 1, (width + 5) / 6 + 1}, {n, c, top, left}, {16, rows, columns});
          assemble(cast(reduce_sum(reduce_sum(bin, 2), 1) / to_float(rows * columns), bf16), {n, c, i, j}, out);
        }
});

// D2Q9: each population streams in from a neighbour, or is 0 at the border, and then relaxes towards equilibrium.
Kernel lattice_boltzmann_step("lattice_boltzmann_step", [] {
  Tensor f = input("f", f32, {9, "H", "W"}), out = output("out", f32, f.shape());
  Tile omega = scalar("omega", f32);
  const double weights[] = {1.0 / 6, 2.0 / 3, 1.0 / 6};
  for (Index top : loop(0, dim("H"), 8))
    for (Index left : loop(0, dim("W"), 128)) {
      std::vector<Tile> arrived;
      Tile density = full({8, 128}, 0, f32), flow_y = density, flow_x = density;
      for (int i = 0; i < 9; ++i) {
        const int dy = i / 3 - 1, dx = i % 3 - 1;
        arrived.push_back(fill_padding(view(f, {8, 128}, {i, top - dy, left - dx}), 0));
        density += arrived[i];
        if (dy != 0)
          flow_y += dy * arrived[i];
        if (dx != 0)
          flow_x += dx * arrived[i];
      }
      Tile u_y = flow_y / density, u_x = flow_x / density, base = 1 - 1.5 * (u_y * u_y + u_x * u_x);
      for (int i = 0; i < 9; ++i) {
        Tile along = (i / 3 - 1) * u_y + (i % 3 - 1) * u_x;
        Tile equilibrium = weights[i / 3] * weights[i % 3] * density * (base + 3 * along + 4.5 * along * along);
        assemble(arrived[i] + omega * (equilibrium - arrived[i]), {i, top, left}, out);
      }
    }
});

Kernel utterance_mean_variance_norm("utterance_mean_variance_norm", [] {
  Tensor x = input("x", f32, {"B", "T", "F"}), lengths = input("lengths", i32, {"B"});
  Tensor out = output("out", f32, x.shape());
  for (Index b : loop(0, dim("B"), 1)) {
    Index length = read_index(lengths, {b});
    Tile frames = view(x, {all, all}, {b, 0, 0}, {length, all});
    Tile centred = frames - reduce_sum(frames, 0) / to_float(length);
    Tile variance = reduce_sum(centred * centred, 0) / to_float(length);
    assemble(fill_padding(centred * rsqrt(variance + 1e-5), 0), {b, 0, 0}, out);
  }
});

Kernel generalized_iou_loss("generalized_iou_loss", [] {
  Tensor predicted = input("predicted", f32, {"N", 4}), target = input("target", f32, {"N", 4});
  auto side = [](Tensor boxes, int i) -> Tile { return boxes[{all, drop(i)}]; };
  Tile ax0 = side(predicted, 0), ay0 = side(predicted, 1), ax1 = side(predicted, 2), ay1 = side(predicted, 3);
  Tile bx0 = side(target, 0), by0 = side(target, 1), bx1 = side(target, 2), by1 = side(target, 3);
  Tile overlap = max(min(ax1, bx1) - max(ax0, bx0), 0) * max(min(ay1, by1) - max(ay0, by0), 0);
  Tile either = (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - overlap;
  Tile hull = (max(ax1, bx1) - min(ax0, bx0)) * (max(ay1, by1) - min(ay0, by0));
  assemble(1 - overlap / (either + 1e-7) + (hull - either) / (hull + 1e-7), output("loss", f32, {"N"}));
});

// The number of entries is a power of two.
Kernel hash_grid_encoding("hash_grid_encoding", [] {
  Tensor points = input("points", f32, {"N", 3}), resolutions = input("resolutions", f32, {"L"});
  Tensor tables = input("tables", f16, {"L", "E", 2}), out = output("out", f16, {"N", "L", 2});
  const int entries = static_dim("E"), primes[] = {1, 19349663, 83492791};
  for (Index n : loop(0, dim("N"), 256))
    for (Index level : loop(0, dim("L"), 1)) {
      std::vector<Tile> cell, fraction;
      for (int axis = 0; axis < 3; ++axis) {
        Tile at = points[{{n, 256}, drop(axis)}] * view(resolutions, {1}, {level});
        cell.push_back(cast(floor(at), i32));
        fraction.push_back(at - floor(at));
      }
      Tile sum = full({256, 2}, 0, f32);
      for (int corner = 0; corner < 8; ++corner) {
        Tile hash = full({256}, 0, i32), weight = full({256}, 1, f32);
        for (int axis = 0; axis < 3; ++axis) {
          const int far = corner >> axis & 1;
          hash = hash ^ ((cell[axis] + far) * primes[axis]);
          weight = weight * (far ? fraction[axis] : 1 - fraction[axis]);
        }
        sum += cast(gather(tables[{level, all, all}], hash & (entries - 1), 0), f32) * unsqueeze(weight, 1);
      }
      out[{{n, 256}, drop(level), all}] = cast(sum, f16);
    }
});

Kernel pack_sign_bits("pack_sign_bits", [] {
  Tensor x = input("x", f32, {"M", "N"});
  const int width = static_dim("N");
  Tensor bits = output("bits", u8, {"M", width / 8}), scales = output("scales", f32, {"M", 1});
  for (Index m : loop(0, dim("M"), 4)) {
    Tile rows = view(x, {4, width}, {m, 0});
    Tile signs = reshape(cast(rows > 0, i32), {4, width / 8, 8});
    assemble(cast(squeeze(reduce_sum(signs << iota({8}, 0, i32), 2), 2), u8), {m, 0}, bits);
    assemble(reduce_sum(abs(rows), 1) / width, {m, 0}, scales);
  }
});

Kernel ftrl_proximal("ftrl_proximal", [] {
  Tensor p = inout("p", f32, {"N"}), linear = inout("linear", f32, {"N"}), squares = inout("squares", f32, {"N"});
  Tensor g = input("g", f32, {"N"});
  Tile lr = scalar("lr", f32), l1 = scalar("l1", f32), l2 = scalar("l2", f32);
  Tile new_squares = squares + g * g, root = sqrt(new_squares);
  Tile new_linear = linear + g - (root - sqrt(squares)) / lr * p;
  assemble((clamp(new_linear, -l1, l1) - new_linear) / (root / lr + 2 * l2), p);
  assemble(new_linear, linear);
  assemble(new_squares, squares);
});

Kernel glu_over_channels_backward("glu_over_channels_backward", [] {
  Tensor grad = input("grad", bf16, {"B", "C", "T"}), x = input("x", bf16, {"B", 2 * dim("C"), "T"});
  Tensor grad_x = output("grad_x", bf16, x.shape());
  Tile value = cast(view(x, grad.shape(), {0, 0, 0}), f32);
  Tile gate = sigmoid(cast(view(x, grad.shape(), {0, dim("C"), 0}), f32));
  Tile grad_value = cast(grad, f32) * gate;
  assemble(cast(grad_value, bf16), {0, 0, 0}, grad_x);
  assemble(cast(grad_value * value * (1 - gate), bf16), {0, dim("C"), 0}, grad_x);
});

// Each of a pixel's 8x8 fine pixels is its own convex combination of the 3x3 coarse neighbours.
Kernel convex_upsample_flow("convex_upsample_flow", [] {
  Tensor flow = input("flow", f32, {"N", 2, "H", "W"}), logits = input("logits", f32, {"N", 9, 8, 8, "H", "W"});
  Tensor out = output("out", f32, {"N", 2, 8 * dim("H"), 8 * dim("W")});
  for (Index n : loop(0, dim("N"), 1))
    for (Index y : loop(0, dim("H"), 1))
      for (Index x : loop(0, dim("W"), 32)) {
        Tile scores = fill_padding(logits[{n, all, all, all, drop(y), {x, 32}}], 0);
        Tile e = exp(scores - reduce_max(scores, 0)), weights = e / reduce_sum(e, 0);
        for (int c = 0; c < 2; ++c) {
          Tile sum = full({8, 8, 32}, 0, f32);
          for (int tap = 0; tap < 9; ++tap) {
            Tile neighbour = fill_padding(view(flow, {1, 32}, {n, c, y + tap / 3 - 1, x + tap % 3 - 1}), 0);
            sum += view(weights, {8, 8, 32}, {tap, 0, 0, 0}) * neighbour;
          }
          assemble(reshape(transpose(8 * sum, {0, 2, 1}), {8, 256}), {n, c, 8 * y, 8 * x}, out);
        }
      }
});

Kernel crop_images_to_planar("crop_images_to_planar", [] {
  Tensor images = input("images", u8, {"N", "H", "W", 3}), corners = input("corners", i64, {"N", 2});
  Tensor mean = input("mean", f32, {3}), gain = input("gain", f32, {3});
  Tensor out = output("out", f16, {"N", 3, "OH", "OW"});
  for (Index n : loop(0, dim("N"), 1))
    for (Index y : loop(0, dim("OH"), 8)) {
      Index top = read_index(corners, {n, 0}), left = read_index(corners, {n, 1});
      Tile pixels = cast(view(images, {8, "OW", 3}, {n, top + y, left, 0}), f32);
      assemble(transpose(cast((pixels - mean) * gain, f16), {2, 0, 1}), {n, 0, y, 0}, out);
    }
});

Kernel maximum_drawdown("maximum_drawdown", [] {
  Tensor prices = input("prices", f32, {"P", "T"});
  assemble(squeeze(reduce_max(1 - prices / cummax(prices, 1), 1), 1), output("out", f32, {"P"}));
});

// The cheapest disparity, moved to the vertex of the parabola through it and its neighbours.
Kernel subpixel_disparity("subpixel_disparity", [] {
  Tensor cost = input("cost", f32, {"N", "D", "H", "W"}), out = output("out", f32, {"N", "H", "W"});
  for (Index n : loop(0, dim("N"), 1))
    for (Index y : loop(0, dim("H"), 1))
      for (Index x : loop(0, dim("W"), 128)) {
        Tile costs = cost[{n, all, drop(y), {x, 128}}];
        Tile best = argmin(costs, 0), least = reduce_min(costs, 0);
        Tile before = gather(costs, max(best - 1, 0), 0), after = gather(costs, min(best + 1, dim("D") - 1), 0);
        Tile shift = 0.5 * (before - after) / max(before + after - 2 * least, 1e-6);
        assemble(cast(best, f32) + shift, {n, y, x}, out);
      }
});
