#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile silu(Tile x) { return x * sigmoid(x); }

static Tile softmax_along(Tile x, int axis) {
  Tile e = exp(x - reduce_max(x, axis));
  return e / reduce_sum(e, axis);
}

// The gates are sums of logarithms from the start of a chunk, so they stay small enough to divide by.
Kernel gated_linear_chunk_output("gated_linear_chunk_output", [] {
  Tensor q = input("q", bf16, {"N", "C", "H", "K"}), k = input("k", bf16, q.shape());
  Tensor gates = input("gates", f32, q.shape()), v = input("v", bf16, {"N", "C", "H", "V"});
  Tensor states = input("states", bf16, {"N", "H", "K", "V"}), out = output("out", bf16, v.shape());
  const int chunk = static_dim("C"), width = static_dim("K");
  for (Index n : loop(0, dim("N"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Tile g = gates[{n, all, drop(h), all}];
      Tile queries = cast(q[{n, all, drop(h), all}] * exp(g) * (1 / std::sqrt(width)), bf16);
      Tile keys = cast(k[{n, all, drop(h), all}] * exp(-g), bf16);
      Tile scores = matmul(queries, keys, bf16, {.b_trans = true});
      scores = where(iota({chunk, 1}, 0) >= iota({1, chunk}, 1), scores, 0);
      for (Index j : loop(0, dim("V"), 128)) {
        Tile earlier = matmul(queries, states[{n, h, all, {j, 128}}], f32);
        out[{n, all, drop(h), {j, 128}}] = cast(earlier + matmul(scores, v[{n, all, drop(h), {j, 128}}], f32), bf16);
      }
    }
});

Kernel hstu_jagged_attention("hstu_jagged_attention", [] {
  Tensor q = input("q", bf16, {"T", "H", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor offsets = input("offsets", i32, {"B"}), times = input("times", i32, {"T"});
  Tensor by_distance = input("by_distance", f32, {"L"}), by_age = input("by_age", f32, {"A"});
  Tensor out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (auto [user, start, size] : segments_between(offsets))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, size, 64)) {
        Tile queries = q[{{start + m, 64}, drop(h), all}], now = unsqueeze(view(times, {64}, {start + m}), 1);
        Tile sum = full({64, width}, 0, f32);
        for (Index n : loop(0, min(m + 64, size), 64)) {
          Tile behind = (iota({64, 1}, 0) + m) - (iota({1, 64}, 1) + n);
          Tile age = cast(max(abs(now - view(times, {64}, {start + n})), 1), f32);
          Tile bucket = cast(floor(log(age) * (1 / 0.301)), i32);
          Tile bias = gather(unsqueeze(by_distance, 0), behind, 1) + gather(unsqueeze(by_age, 0), bucket, 1);
          Tile scores = matmul(queries, k[{{start + n, 64}, drop(h), all}], f32, {.b_trans = true}) + bias;
          sum += matmul(cast(where(behind >= 0, silu(scores), 0), bf16), v[{{start + n, 64}, drop(h), all}], f32);
        }
        Tile mean = cast(sum / dim("L"), bf16);
        out[{{start + m, 64}, drop(h), all}] = view(mean, {64, width}, {0, 0}, {size - m, width});
      }
});

Kernel talking_heads_attention("talking_heads_attention", [] {
  Tensor q = input("q", f16, {"B", "H", "T", "D"}), k = input("k", f16, q.shape()), v = input("v", f16, q.shape());
  Tensor before = input("before", f16, {"H", "H"}), after = input("after", f16, {"H", "H"});
  Tensor out = output("out", f16, q.shape());
  const int heads = static_dim("H"), length = static_dim("T"), width = static_dim("D");
  auto mix = [&](Tensor w, Tile maps) {
    return reshape(matmul(w, reshape(cast(maps, f16), {heads, 16 * length}), f32), {heads, 16, length});
  };
  for (Index b : loop(0, dim("B"), 1))
    for (Index m : loop(0, length, 16)) {
      Tile scores = matmul(fill_padding(q[{b, all, {m, 16}, all}], 0), k[{b, all, all, all}], f32, {.b_trans = true});
      Tile weights = mix(after, softmax_along(mix(before, scores * (1 / std::sqrt(width))), 2));
      assemble(matmul(cast(weights, f16), v[{b, all, all, all}], f16), {b, 0, m, 0}, out);
    }
});

// The embeddings have unit length, so the farthest is the least similar.
Kernel hardest_triplet_distances("hardest_triplet_distances", [] {
  Tensor x = input("x", f16, {"N", "D"}), labels = input("labels", i64, {"N"});
  Tensor positive = output("positive", f32, {"N"}), negative = output("negative", f32, {"N"});
  for (Index m : loop(0, dim("N"), 128)) {
    Tile own = unsqueeze(view(labels, {128}, {m}), 1);
    Tile least = full({128, 1}, 1, f32), most = full({128, 1}, -1, f32);
    for (Index n : loop(0, dim("N"), 128)) {
      Tile similar = matmul(view(x, {128, all}, {m, 0}), view(x, {128, all}, {n, 0}), f32, {.b_trans = true});
      Tile same = own == view(labels, {128}, {n});
      least = min(least, reduce_min(where(same, similar, 1), 1));
      most = max(most, reduce_max(where(same, -1, similar), 1));
    }
    assemble(squeeze(sqrt(max(2 - 2 * least, 0)), 1), {m}, positive);
    assemble(squeeze(sqrt(max(2 - 2 * most, 0)), 1), {m}, negative);
  }
});

Kernel soft_moe_dispatch("soft_moe_dispatch", [] {
  Tensor x = input("x", bf16, {"B", "T", "D"}), w = input("w", bf16, {"S", "D"});
  Tile logits = matmul(x, w, f32, {.b_trans = true});
  Tile dispatch = cast(softmax_along(logits, 1), bf16);
  assemble(matmul(dispatch, x, bf16, {.a_trans = true}), output("slots", bf16, {"B", "S", "D"}));
  assemble(cast(softmax_along(logits, 2), bf16), output("combine", bf16, {"B", "T", "S"}));
});

// Grafting takes each block's step length from another optimiser.
Kernel grafted_shampoo_direction("grafted_shampoo_direction", [] {
  Tensor grad = input("grad", bf16, {"B", "R", "C"}), lengths = input("lengths", f32, {"B", 1, 1});
  Tensor left = input("left", bf16, {"B", "R", "R"}), right = input("right", bf16, {"B", "C", "C"});
  Tile direction = matmul(matmul(left, grad, bf16), right, f32);
  Tile squares = reduce_sum(reduce_sum(direction * direction, 2), 1);
  assemble(cast(direction * (lengths * rsqrt(squares + 1e-12)), bf16), output("out", bf16, grad.shape()));
});

Kernel depthwise_project_residual("depthwise_project_residual", [] {
  Tensor x = input("x", f16, {"N", "H", "W", "C"}), taps = input("taps", f16, {3, 3, "C"});
  Tensor bias = input("bias", f16, {"C"}), w = input("w", f16, {"F", "C"});
  Tensor residual = input("residual", f16, {"N", "H", "W", "F"}), out = output("out", f16, residual.shape());
  const int filters = static_dim("F");
  for (Index n : loop(0, dim("N"), 1))
    for (Index i : loop(0, dim("H"), 4))
      for (Index j : loop(0, dim("W"), 32)) {
        Tile sum = full({128, filters}, 0, f32);
        for (Index c : loop(0, dim("C"), 64)) {
          Tile filtered = full({4, 32, 64}, 0, f32) + view(bias, {64}, {c});
          for (int r = 0; r < 3; ++r)
            for (int s = 0; s < 3; ++s)
              filtered += cast(fill_padding(view(x, {4, 32, 64}, {n, i + r - 1, j + s - 1, c}), 0), f32) *
                          view(taps, {64}, {r, s, c});
          Tile active = reshape(cast(fill_padding(clamp(filtered, 0, 6), 0), f16), {128, 64});
          sum += matmul(active, view(w, {filters, 64}, {0, c}), f32, {.b_trans = true});
        }
        Tile y = reshape(sum, {4, 32, filters}) + view(residual, {4, 32, filters}, {n, i, j, 0});
        assemble(cast(y, f16), {n, i, j, 0}, out);
      }
});

// The true tail is left out, since its two scores are summed in different orders.
Kernel knowledge_graph_ranks("knowledge_graph_ranks", [] {
  Tensor entities = input("entities", f16, {"E", "D"}), relations = input("relations", f16, {"R", "D"});
  Tensor heads = input("heads", i64, {"B"}), kinds = input("kinds", i64, {"B"}), tails = input("tails", i64, {"B"});
  Tile queries = gather(entities, heads, 0) * gather(relations, kinds, 0);
  Tile truth = reduce_sum(cast(queries, f32) * gather(entities, tails, 0), 1);
  Tile better = matmul(queries, entities, f32, {.b_trans = true}) > truth && iota({1, "E"}, 1) != unsqueeze(tails, 1);
  assemble(squeeze(reduce_sum(cast(better, i32), 1), 1) + 1, output("ranks", i32, {"B"}));
});

// One softmax spans a pixel's column and its row. The pixel is in both, so its column leaves it out.
Kernel criss_cross_attention("criss_cross_attention", [] {
  Tensor q = input("q", bf16, {"B", "H", "W", "D"}), k = input("k", bf16, q.shape());
  Tensor v = input("v", bf16, {"B", "H", "W", "C"}), out = output("out", bf16, v.shape());
  Tensor vertical = temporary(bf16, v.shape()), log_total = temporary(f32, {"B", "H", "W", 1});
  for (Index b : loop(0, dim("B"), 1))
    for (Index j : loop(0, dim("W"), 1)) {
      Tile scores = matmul(q[{b, all, drop(j), all}], k[{b, all, drop(j), all}], f32, {.b_trans = true});
      scores = where(iota({"H", 1}, 0) == iota({1, "H"}, 1), -1e30, scores);
      Tile peak = reduce_max(scores, 1), e = exp(scores - peak), total = reduce_sum(e, 1);
      vertical[{b, all, drop(j), all}] = matmul(cast(e / total, bf16), v[{b, all, drop(j), all}], bf16);
      log_total[{b, all, drop(j), all}] = peak + log(total);
    }
  for (Index b : loop(0, dim("B"), 1))
    for (Index i : loop(0, dim("H"), 1)) {
      Tile scores = matmul(q[{b, i, all, all}], k[{b, i, all, all}], f32, {.b_trans = true});
      Tile column = log_total[{b, i, all, all}], peak = max(column, reduce_max(scores, 1));
      Tile e = exp(scores - peak), share = exp(column - peak);
      Tile sum = matmul(cast(e, bf16), v[{b, i, all, all}], f32) + share * vertical[{b, i, all, all}];
      out[{b, i, all, all}] = cast(sum / (reduce_sum(e, 1) + share), bf16);
    }
});

Kernel affine_coupling("affine_coupling", [] {
  Tensor hidden = input("hidden", bf16, {"B", "T", "K"}), x = input("x", f32, {"B", "T", "C"});
  Tensor w = input("w", bf16, {2, "C", "K"}), bias = input("bias", bf16, {2, "C"});
  Tile log_scale = tanh(matmul(hidden, w[{0, all, all}], f32, {.b_trans = true}) + bias[{0, all}]);
  Tile shift = matmul(hidden, w[{1, all, all}], f32, {.b_trans = true}) + bias[{1, all}];
  assemble(x * exp(log_scale) + shift, output("out", f32, x.shape()));
  assemble(reduce_sum(reduce_sum(log_scale, 2), 1), output("log_determinant", f32, {"B", 1, 1}));
});

Kernel linear_blend_skinning("linear_blend_skinning", [] {
  Tensor weights = input("weights", f32, {"V", "J"}), joints = input("joints", f32, {"B", "J", 12});
  Tensor vertices = input("vertices", f32, {"B", "V", 3}), out = output("out", f32, vertices.shape());
  for (Index b : loop(0, dim("B"), 1))
    for (Index v : loop(0, dim("V"), 128)) {
      Tile blended = matmul(view(weights, {128, all}, {v, 0}), joints[{b, all, all}], f32, {.tf32 = true});
      // The padding supplies the homogeneous coordinate.
      Tile points = fill_padding(view(vertices, {128, 4}, {b, v, 0}), 1);
      assemble(squeeze(reduce_sum(reshape(blended, {128, 3, 4}) * unsqueeze(points, 1), 2), 2), {b, v, 0}, out);
    }
});

Kernel multi_head_feed_forward("multi_head_feed_forward", [] {
  Tensor x = input("x", bf16, {"M", "H", "D"}), gate = input("gate", bf16, {"H", "F", "D"});
  Tensor up = input("up", bf16, gate.shape()), down = input("down", bf16, gate.shape());
  Tensor out = output("out", bf16, x.shape());
  const int width = static_dim("D");
  for (Index h : loop(0, dim("H"), 1))
    for (Index m : loop(0, dim("M"), 128)) {
      Tile rows = x[{{m, 128}, drop(h), all}], sum = full({128, width}, 0, f32);
      for (Index f : loop(0, dim("F"), 64)) {
        Tile hidden = silu(matmul(rows, gate[{h, {f, 64}, all}], f32, {.b_trans = true})) *
                      matmul(rows, up[{h, {f, 64}, all}], f32, {.b_trans = true});
        sum += matmul(cast(hidden, bf16), down[{h, {f, 64}, all}], f32);
      }
      out[{{m, 128}, drop(h), all}] = cast(sum, bf16);
    }
});
