#include <tile/tile.h>

#include <cmath>

using namespace tile;

// The result is the logarithm of each channel's decay.
Kernel rwkv_decay_projection("rwkv_decay_projection", [] {
  Tensor x = input("x", bf16, {"M", "D"}), down = input("down", bf16, {"D", "R"}), up = input("up", bf16, {"R", "D"});
  Tensor base = input("base", bf16, {"D"}), out = output("out", bf16, {"M", "D"});
  for (Index m : loop(0, dim("M"), 128)) {
    Tile narrow = cast(tanh(matmul(view(x, {128, all}, {m, 0}), down, f32)), bf16);
    for (Index d : loop(0, dim("D"), 128)) {
      Tile y = matmul(narrow, view(up, {all, 128}, {0, d}), f32) + view(base, {128}, {d});
      assemble(cast(-0.6065306597 * sigmoid(y), bf16), {m, d}, out);
    }
  }
});

Kernel linear_l2_normalize("linear_l2_normalize", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), bias = input("bias", bf16, {"N"});
  Tile y = matmul(x, w, f32, {.b_trans = true}) + bias;
  assemble(cast(y / max(sqrt(reduce_sum(y * y, 1)), 1e-12), bf16), output("out", bf16, {"M", "N"}));
});

// The decay is a running sum of logarithms within each of the C chunks.
Kernel mamba_chunk_state("mamba_chunk_state", [] {
  Tensor x = input("x", bf16, {"C", "L", "H", "P"}), b = input("b", bf16, {"C", "L", "N"});
  Tensor dt = input("dt", f32, {"C", "H", "L"}), decay = input("decay", f32, {"C", "H", "L"});
  Tensor states = output("states", f32, {"C", "H", "P", "N"});
  for (Index c : loop(0, dim("C"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Tile weight = exp(view(decay, {1}, {c, h, dim("L") - 1}) - decay[{c, h, all}]) * dt[{c, h, all}];
      Tile scaled = cast(x[{c, all, drop(h), all}] * unsqueeze(weight, 1), bf16);
      states[{c, h, all, all}] = matmul(scaled, b[{c, all, all}], f32, {.a_trans = true});
    }
});

// Each head has a learned logit that takes a share of the softmax and has no value.
Kernel attention_with_sinks("attention_with_sinks", [] {
  Tensor q = input("q", bf16, {"B", "H", "T", "D"}), k = input("k", bf16, {"B", "G", "T", "D"});
  Tensor v = input("v", bf16, k.shape()), sinks = input("sinks", f32, {"H"}), out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, dim("T"), 128)) {
        Index g = h / (dim("H") / dim("G"));
        Tile queries = view(q, {128, width}, {b, h, m, 0});
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, min(m + 128, dim("T")), 64)) {
          Tile scores = matmul(queries, view(k, {64, width}, {b, g, n, 0}), f32, {.b_trans = true});
          scores = where(iota({128, 1}, 0) + m >= iota({1, 64}, 1) + n, scores * (1 / std::sqrt(width)), -1e30);
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), view(v, {64, width}, {b, g, n, 0}), f32);
          peak = new_peak;
        }
        assemble(cast(sum / (total + exp(view(sinks, {1}, {h}) - peak)), bf16), {b, h, m, 0}, out);
      }
});

// One latent for each token is both the key and the value of every head.
Kernel latent_attention_decode("latent_attention_decode", [] {
  Tensor q = input("q", bf16, {"B", "H", "D"}), q_rope = input("q_rope", bf16, {"B", "H", "R"});
  Tensor cache = input("cache", bf16, {"B", "S", "D"}), k_rope = input("k_rope", bf16, {"B", "S", "R"});
  Tensor out = output("out", bf16, q.shape());
  Tile scale = scalar("scale", f32);
  const int width = static_dim("D");
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 64)) {
      Tile peak = full({64, 1}, -1e30, f32), total = full({64, 1}, 0, f32), sum = full({64, width}, 0, f32);
      for (Index s : loop(0, dim("S"), 64)) {
        Tile latents = cache[{b, {s, 64}, all}];
        Tile scores = matmul(q[{b, {h, 64}, all}], latents, f32, {.b_trans = true});
        scores += matmul(q_rope[{b, {h, 64}, all}], k_rope[{b, {s, 64}, all}], f32, {.b_trans = true});
        scores = scores * scale;
        Tile new_peak = max(peak, reduce_max(scores, 1));
        Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
        total = total * fade + reduce_sum(weights, 1);
        sum = sum * fade + matmul(cast(weights, bf16), latents, f32);
        peak = new_peak;
      }
      out[{b, {h, 64}, all}] = cast(sum / total, bf16);
    }
});

Kernel packed_encoder_attention("packed_encoder_attention", [] {
  Tensor q = input("q", bf16, {"H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor offsets = input("offsets", i32, {"E"}), out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (auto [document, start, size] : segments_between(offsets))
    for (Index h : loop(0, dim("H"), 1))
      for (Index m : loop(0, size, 128)) {
        Tile queries = view(q, {128, width}, {h, start + m, 0}, {size - m, width});
        Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
        for (Index n : loop(0, size, 64)) {
          Tile keys = view(k, {64, width}, {h, start + n, 0}, {size - n, width});
          Tile values = view(v, {64, width}, {h, start + n, 0}, {size - n, width});
          Tile scores = matmul(queries, keys, f32, {.b_trans = true}) * (1 / std::sqrt(width));
          Tile new_peak = max(peak, reduce_max(scores, 1));
          Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
          total = total * fade + reduce_sum(weights, 1);
          sum = sum * fade + matmul(cast(weights, bf16), values, f32);
          peak = new_peak;
        }
        assemble(cast(sum / total, bf16), {h, start + m, 0}, out);
      }
});

// The pairs are the flat positions below the diagonal.
Kernel dot_interaction("dot_interaction", [] {
  Tensor x = input("x", f16, {"B", "F", "D"}), pairs = input("pairs", i64, {"P"}), out = output("out", f16, {"B", "P"});
  const int features = static_dim("F");
  for (Index b : loop(0, dim("B"), 4)) {
    Tile block = view(x, {4, features, all}, {b, 0, 0});
    Tile products = reshape(matmul(block, block, f16, {.b_trans = true}), {4, features * features});
    assemble(gather(products, pairs, 1), {b, 0}, out);
  }
});

Kernel conv_3x3_relu_max_pool("conv_3x3_relu_max_pool", [] {
  Tensor x = input("x", f16, {"N", "H", "W", "C"}), w = input("w", f16, {"F", 3, 3, "C"});
  Tensor bias = input("bias", f16, {"F"}), out = output("out", f16, {"N", dim("H") / 2, dim("W") / 2, "F"});
  for (Index n : loop(0, dim("N"), 1))
    for (Index top : loop(0, dim("H"), 8))
      for (Index left : loop(0, dim("W"), 16))
        for (Index f : loop(0, dim("F"), 128)) {
          Tile sum = full({128, 128}, 0, f32);
          for (Index tap : loop(0, 9, 1))
            for (Index c : loop(0, dim("C"), 64)) {
              Tile patch = fill_padding(view(x, {8, 16, 64}, {n, top + tap / 3 - 1, left + tap % 3 - 1, c}), 0);
              Tile filters = fill_padding(w[{{f, 128}, drop(tap / 3), drop(tap % 3), {c, 64}}], 0);
              sum += matmul(reshape(patch, {128, 64}), filters, f32, {.b_trans = true});
            }
          Tile pooled = reshape(reduce_max(reduce_max(reshape(sum, {4, 2, 8, 2, 128}), 3), 1), {4, 8, 128});
          assemble(cast(max(pooled + view(bias, {128}, {f}), 0), f16), {n, top / 2, left / 2, f}, out);
        }
});

Kernel linear_rotary_embedding("linear_rotary_embedding", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"});
  Tensor cosines = input("cosines", f32, {"M", "R"}), sines = input("sines", f32, {"M", "R"});
  Tensor out = output("out", bf16, {"M", "N"});
  const int half = static_dim("R");
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 2 * half)) {
      Tile y = matmul(view(x, {128, all}, {m, 0}), view(w, {2 * half, all}, {n, 0}), f32, {.b_trans = true});
      Tile low = view(y, {128, half}, {0, 0}), high = view(y, {128, half}, {0, half});
      Tile c = view(cosines, {128, half}, {m, 0}), s = view(sines, {128, half}, {m, 0});
      assemble(cast(low * c - high * s, bf16), {m, n}, out);
      assemble(cast(high * c + low * s, bf16), {m, n + half}, out);
    }
});

Kernel lstm_cell("lstm_cell", [] {
  Tensor x = input("x", f16, {"B", "I"}), h = input("h", f16, {"B", "H"}), c = input("c", f16, {"B", "H"});
  Tensor w_x = input("w_x", f16, {4, "H", "I"}), w_h = input("w_h", f16, {4, "H", "H"});
  Tensor bias = input("bias", f16, {4, "H"});
  Tensor new_h = output("new_h", f16, {"B", "H"}), new_c = output("new_c", f16, {"B", "H"});
  for (Index b : loop(0, dim("B"), 128))
    for (Index n : loop(0, dim("H"), 64)) {
      auto gate = [&](int i) {
        return matmul(x[{{b, 128}, all}], w_x[{i, {n, 64}, all}], f32, {.b_trans = true}) +
               matmul(h[{{b, 128}, all}], w_h[{i, {n, 64}, all}], f32, {.b_trans = true}) + bias[{i, {n, 64}}];
      };
      Tile cell = sigmoid(gate(1)) * c[{{b, 128}, {n, 64}}] + sigmoid(gate(0)) * tanh(gate(2));
      assemble(cast(sigmoid(gate(3)) * tanh(cell), f16), {b, n}, new_h);
      assemble(cast(cell, f16), {b, n}, new_c);
    }
});

Kernel graph_edge_update("graph_edge_update", [] {
  Tensor edges = input("edges", bf16, {"E", "D"}), nodes = input("nodes", bf16, {"V", "D"});
  Tensor senders = input("senders", i64, {"E"}), receivers = input("receivers", i64, {"E"});
  Tensor w = input("w", bf16, {3, "D", "F"}), bias = input("bias", bf16, {"F"});
  Tile y = matmul(edges, w[{0, all, all}], f32) + matmul(gather(nodes, senders, 0), w[{1, all, all}], f32) +
           matmul(gather(nodes, receivers, 0), w[{2, all, all}], f32) + bias;
  assemble(cast(y * sigmoid(y), bf16), output("out", bf16, {"E", "F"}));
});

// The last axis of the spectrum holds the real and the imaginary parts.
Kernel log_mel_spectrogram("log_mel_spectrogram", [] {
  Tensor spectrum = input("spectrum", f32, {"B", "T", "F", 2}), filters = input("filters", bf16, {"M", "F"});
  Tile power = cast(squeeze(reduce_sum(spectrum * spectrum, 3), 3), bf16);
  Tile mel = matmul(filters, power, f32, {.b_trans = true});
  assemble(cast(log(max(mel, 1e-10)) * 0.4342944819, bf16), output("out", bf16, {"B", "M", "T"}));
});
