// Programs that are in no library, to show that the compiler does not depend on knowing a kernel.
#pragma once

#include "tile/tile.h"

#include <cmath>

namespace tile::general {

/// The program that the README shows.
inline const Kernel mxRelu("mx_relu", [] {
  Tensor a = input("a", f8e4m3, {"M", "K"}), b = input("b", f8e4m3, {"N", "K"});
  Tensor sa = input("scale_a", f8e8m0, {"M", ceil_div(a.dim(1), 32)});
  Tensor sb = input("scale_b", f8e8m0, {"N", ceil_div(a.dim(1), 32)});
  Tensor out = output("out", bf16, {"M", "N"});

  for (Index m : loop(0, out.dim(0), 128))
    for (Index n : loop(0, out.dim(1), 256)) {
      Tile c = scaled_mm(view(a, {128, all}, {m, 0}), view(b, {256, all}, {n, 0}), f32, view(sa, {128, all}, {m, 0}),
                         view(sb, {256, all}, {n, 0}), {.b_trans = true});
      assemble(cast(max(c, 0), bf16), {m, n}, out);
    }
});

inline const Kernel attention("attention", [] {
  const bool causal = option("causal", false);
  const int D = static_dim("D");
  Tensor q = input("q", any, {"B", "H", "S", D});
  Tensor k = input("k", q.dtype(), {"B", "Hkv", "T", D});
  Tensor v = input("v", q.dtype(), k.shape());
  Tensor out = output("out", any, q.shape());
  Index S = dim("S"), T = dim("T"), group = dim("H") / dim("Hkv");

  for (Index b : loop(0, dim("B")))
    for (Index h : loop(0, dim("H")))
      for (Index m : loop(0, S, 128)) {
        Tile queries = view(q, {128, D}, {b, h, m, 0});
        Tile last_key = iota({128, 1}, 0) + (m + T - S);
        Tile peak = full({128, 1}, -3e38, f32); // Finite, so that a fully masked row gives no NaN.
        Tile total = full({128, 1}, 0, f32), acc = full({128, D}, 0, f32);
        for (Index n : loop(0, causal ? min(T, m + 128 + T - S) : T, 128)) {
          Tile keys = view(k, {128, D}, {b, h / group, n, 0});
          Tile values = view(v, {128, D}, {b, h / group, n, 0});
          Tile s = matmul(queries, keys, f32, {.b_trans = true}) * (1 / std::sqrt(D));
          if (causal)
            s = where(iota({1, 128}, 1) + n <= last_key, s, -INFINITY);
          Tile new_peak = max(peak, reduce_max(s, 1));
          Tile p = exp(s - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(p, 1);
          acc = acc * fade + matmul(cast(p, v.dtype()), values, f32);
          peak = new_peak;
        }
        assemble(cast(where(total == 0, 0, acc / total), out.dtype()), {b, h, m, 0}, out);
      }
});

/// The groups' sizes are uneven, and only the device knows them.
inline const Kernel grouped("grouped", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"G", "N", "K"});
  Tensor sizes = input("group_sizes", i32, {"G"}), out = output("out", bf16, {"M", "N"});

  for (auto [g, start, size] : segments(sizes))
    for (Index m : loop(start, start + size, 128))
      for (Index n : loop(0, dim("N"), 256)) {
        Tile rows = view(x, {128, all}, {m, 0}, {start + size - m, all});
        assemble(matmul(rows, view(w, {256, all}, {g, n, 0}), bf16, {.b_trans = true}), {m, n}, out);
      }
});

/// relu(gathered rows @ w + bias), with each row then divided by its largest magnitude.
inline const Kernel gatherRelu("gather_relu", [] {
  Tensor src = input("src", bf16, {"rows", "K"});
  Tensor indices = input("indices", i32, {1, "n"}), pages = input("page_table", i32, {1, "pages"});
  Tensor w = input("w", bf16, {"K", 128}), bias = input("bias", f32, {128});
  Tensor out = output("out", bf16, {"n", 128});

  for (Index m : loop(0, dim("n"), 128)) {
    Tile rows = gather_in_l1(src, view(indices, {1, 128}, {0, m}), pages, 16, all);
    Tile y = max(matmul(rows, w, f32) + bias, 0), top = reduce_max(abs(y), 1);
    assemble(cast(where(top == 0, 0, y / top), bf16), {m, 0}, out);
  }
});

/// A grouped NVFP4 matmul with SwiGLU, which finds its groups with cumsum and promises that they are independent.
inline const Kernel groupedSwiglu("grouped_swiglu", [] {
  Tensor x = input("x", f4e2m1, {"M", "K"});
  Tensor w = input("w", f4e2m1, {"G", "N", "K"}); // N/2 gate rows, then N/2 up rows.
  Tensor x_scale = input("x_scale", f8e4m3, {"M", ceil_div(dim("K"), 16)});
  Tensor w_scale = input("w_scale", f8e4m3, {"G", "N", ceil_div(dim("K"), 16)});
  Tensor sizes = input("group_sizes", i32, {"G"});
  Tensor out = output("out", any, {"M", dim("N") / 2});
  Tile limit = scalar("limit", f32);
  Tile ends = cumsum(sizes, 0);

  for (Index g : parallel_loop(0, dim("G"))) {
    Index end = read_index(ends, {g}), begin = end - read_index(sizes, {g});
    for (Index m : loop(begin, end, 128))
      for (Index n : loop(0, out.dim(1), 128)) {
        Tile rows = view(x, {128, all}, {m, 0}, {end - m, all});
        auto project = [&](const Index &first) {
          return scaled_mm(rows, view(w, {128, all}, {g, first, 0}), f32, view(x_scale, {128, all}, {m, 0}),
                           view(w_scale, {128, all}, {g, first, 0}), {.b_trans = true});
        };
        Tile gate = min(project(n), limit);
        Tile up = clamp(project(out.dim(1) + n), -limit, limit);
        assemble(cast(gate * sigmoid(gate) * up, out.dtype()), {m, n}, out);
      }
  }
});

} // namespace tile::general
