#include <tile/tile.h>

using namespace tile;

// A window and a stride of 2.
Kernel max_pool_3d("max_pool_3d", [] {
  Tensor x = input("x", f16, {"N", "C", "D", "H", "W"});
  Index depth = dim("D") / 2, height = dim("H") / 2, width = dim("W") / 2;
  Tensor out = output("out", f16, {"N", "C", depth, height, width});
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 1))
      for (Index d : loop(0, depth, 1))
        for (Index h : loop(0, height, 8))
          for (Index w : loop(0, width, 64)) {
            Tile deepest = reduce_max(view(x, {2, 16, 128}, {n, c, 2 * d, 2 * h, 2 * w}), 0);
            Tile windows = reshape(fill_padding(deepest, 0), {8, 2, 64, 2});
            Tile best = reshape(reduce_max(reduce_max(windows, 3), 1), {8, 64});
            assemble(cast(best, f16), {n, c, d, h, w}, out);
          }
});

Kernel sobel_magnitude("sobel_magnitude", [] {
  Tensor images = input("images", f32, {"N", "H", "W"}), out = output("out", f32, images.shape());
  for (Index n : loop(0, dim("N"), 1))
    for (Index h : loop(0, dim("H"), 16))
      for (Index w : loop(0, dim("W"), 128)) {
        auto at = [&](int i, int j) { return fill_padding(view(images, {16, 128}, {n, h + i, w + j}), 0); };
        Tile across = at(-1, 1) - at(-1, -1) + 2 * (at(0, 1) - at(0, -1)) + at(1, 1) - at(1, -1);
        Tile down = at(1, -1) - at(-1, -1) + 2 * (at(1, 0) - at(-1, 0)) + at(1, 1) - at(-1, 1);
        assemble(sqrt(across * across + down * down), {n, h, w}, out);
      }
});

Kernel global_response_norm("global_response_norm", [] {
  Tensor x = input("x", bf16, {"N", "Pixels", "C"});
  Tensor gamma = input("gamma", bf16, {"C"}), beta = input("beta", bf16, {"C"});
  Tile wide = cast(x, f32);
  Tile norms = sqrt(reduce_sum(wide * wide, 1));
  Tile relative = norms / (reduce_sum(norms, 2) / dim("C") + 1e-6);
  assemble(cast(gamma * (wide * relative) + beta + wide, bf16), output("out", bf16, x.shape()));
});

Kernel batch_norm_backward_nhwc("batch_norm_backward_nhwc", [] {
  Tensor x = input("x", bf16, {"Pixels", "C"}), dy = input("dy", bf16, {"Pixels", "C"});
  Tensor weight = input("weight", f32, {"C"}), mean = input("mean", f32, {"C"}), rstd = input("rstd", f32, {"C"});
  Tensor dx = output("dx", bf16, x.shape());
  Tensor dweight = output("dweight", f32, {"C"}), dbias = output("dbias", f32, {"C"});
  assemble(squeeze(reduce_sum(dy * ((x - mean) * rstd), 0), 0), dweight);
  assemble(squeeze(reduce_sum(dy, 0), 0), dbias);
  for (Index p : loop(0, dim("Pixels"), 32)) {
    Tile unit = (view(x, {32, all}, {p, 0}) - mean) * rstd;
    Tile centred = view(dy, {32, all}, {p, 0}) - (dbias + unit * dweight) / dim("Pixels");
    assemble(cast(centred * weight * rstd, bf16), {p, 0}, dx);
  }
});

Kernel dice_loss("dice_loss", [] {
  Tensor logits = input("logits", bf16, {"N", "Pixels"}), masks = input("masks", boolean, {"N", "Pixels"});
  Tensor loss = output("loss", f32, {"N"});
  for (Index n : loop(0, dim("N"), 1)) {
    Tile p = sigmoid(cast(logits[{n, all}], f32)), wanted = cast(masks[{n, all}], f32);
    assemble(1 - (2 * reduce_sum(p * wanted, 0) + 1) / (reduce_sum(p + wanted, 0) + 1), {n}, loss);
  }
});

Kernel append_to_kv_cache("append_to_kv_cache", [] {
  Tensor k = input("k", bf16, {"T", "H", "D"}), v = input("v", bf16, {"T", "H", "D"});
  Tensor slots = input("slots", i64, {"T"});
  Tensor k_cache = inout("k_cache", bf16, {"Pages", "H", "Page", "D"});
  Tensor v_cache = inout("v_cache", bf16, k_cache.shape());
  for (Index t : parallel_loop(0, dim("T"), 1)) {
    Index slot = read_index(slots, {t});
    Index page = slot / dim("Page"), row = slot % dim("Page");
    k_cache[{page, all, drop(row), all}] = k[{t, all, all}];
    v_cache[{page, all, drop(row), all}] = v[{t, all, all}];
  }
});

Kernel dequantize_codebook_4bit("dequantize_codebook_4bit", [] {
  Tensor packed = input("packed", u8, {"Blocks", 32}), absmax = input("absmax", f32, {"Blocks", 1});
  Tensor codebook = input("codebook", f32, {16}), out = output("out", bf16, {"Blocks", 64});
  for (Index b : loop(0, dim("Blocks"), 64)) {
    Tile codes = cast(unpack_4bit(view(packed, {64, 32}, {b, 0}), u4), i32);
    Tile values = reshape(gather(codebook, reshape(codes, {-1}), 0), {64, 64});
    assemble(cast(values * view(absmax, {64, 1}, {b, 0}), bf16), {b, 0}, out);
  }
});

static Tile norm_of(Tile t) { return sqrt(reduce_sum(t * t, 0)); }

Kernel lars("lars", [] {
  Tensor p = inout("p", f32, {"N"}), velocity = inout("velocity", f32, {"N"}), g = input("g", f32, {"N"});
  Tile lr = scalar("lr", f32), momentum = scalar("momentum", f32), decay = scalar("decay", f32);
  Tile update = g + decay * p;
  Tile moved = momentum * velocity + update * (scalar("trust", f32) * norm_of(p) / norm_of(update));
  assemble(moved, velocity);
  assemble(p - lr * velocity, p);
});

// Halves the rate, behind a low-pass filter.
Kernel decimate_1d("decimate_1d", [] {
  const int taps = 6, pad = 2;
  Tensor x = input("x", f32, {"B", "C", "L"}), filter = input("filter", f32, {taps});
  Index length = dim("L") / 2;
  Tensor out = output("out", f32, {"B", "C", length});
  for (Index b : loop(0, dim("B"), 1))
    for (Index c : loop(0, dim("C"), 4))
      for (Index t : loop(0, length, 256)) {
        Tile rows = view(x, {4, all}, {b, c, 0}), sum = full({4, 256}, 0, f32);
        for (int k = 0; k < taps; ++k)
          sum += gather(rows, 2 * (iota({256}, 0) + t) + (k - pad), 1) * view(filter, {1}, {k});
        assemble(sum, {b, c, t}, out);
      }
});

Kernel split_qkv_heads("split_qkv_heads", [] {
  Tensor qkv = input("qkv", f16, {"B", "S", 3, "H", "D"}), bias = input("bias", f16, {3, "H", "D"});
  Tensor out = output("out", f16, {3, "B", "H", "S", "D"});
  assemble(transpose(qkv + bias, {2, 0, 3, 1, 4}), out);
});

// The share of each sample in the colour of its ray, as in volume rendering.
Kernel ray_weights("ray_weights", [] {
  Tensor density = input("density", f32, {"Rays", "Samples"}), steps = input("steps", f32, {"Rays", "Samples"});
  Tensor out = output("out", f32, density.shape());
  for (Index r : loop(0, dim("Rays"), 16)) {
    Tile depth = view(density, {16, all}, {r, 0}) * view(steps, {16, all}, {r, 0});
    assemble((1 - exp(-depth)) * exp(depth - cumsum(depth, 1)), {r, 0}, out);
  }
});

Kernel best_iou_match("best_iou_match", [] {
  Tensor iou = input("iou", f32, {"B", "Boxes", "Anchors"});
  Tensor overlaps = output("overlaps", f32, {"B", "Anchors"}), matches = output("matches", i64, {"B", "Anchors"});
  Tile threshold = scalar("threshold", f32);
  for (Index b : loop(0, dim("B"), 1))
    for (Index a : loop(0, dim("Anchors"), 256)) {
      Tile block = view(iou, {all, 256}, {b, 0, a});
      Tile best = reduce_max(block, 0);
      assemble(best, {b, a}, overlaps);
      assemble(where(best >= threshold, argmax(block, 0), -1), {b, a}, matches);
    }
});
