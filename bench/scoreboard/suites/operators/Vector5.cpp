#include <tile/tile.h>

using namespace tile;

static Tile log_softmax_of_rows(Tile x) {
  Tile shifted = x - reduce_max(x, 1);
  return shifted - log(reduce_sum(exp(shifted), 1));
}

static Tile cubic_weight(Tile distance) {
  const double a = -0.75;
  Tile d = abs(distance);
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a);
}

// The border does not count towards the average.
Kernel avg_pool_3x3_same("avg_pool_3x3_same", [] {
  Tensor x = input("x", bf16, {"N", "C", "H", "W"}), out = output("out", bf16, x.shape());
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 4)) {
      Tile sum = full({4, "H", "W"}, 0, f32);
      for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx)
          sum += cast(fill_padding(view(x, {4, "H", "W"}, {n, c, dy, dx}), 0), f32);
      Tile row = iota({"H", 1}, 0), column = iota({1, "W"}, 1);
      Tile count = (min(row + 2, dim("H")) - max(row - 1, 0)) * (min(column + 2, dim("W")) - max(column - 1, 0));
      assemble(cast(sum / cast(count, f32), bf16), {n, c, 0, 0}, out);
    }
});

Kernel token_shift_mix("token_shift_mix", [] {
  Tensor x = input("x", bf16, {"B", "T", "C"}), mix = input("mix", bf16, {3, "C"});
  Tensor outs[] = {output("r", bf16, x.shape()), output("k", bf16, x.shape()), output("v", bf16, x.shape())};
  Tile now = cast(x, f32);
  Tile change = cast(fill_padding(view(x, {"B", "T", "C"}, {0, -1, 0}), 0), f32) - now;
  for (int i = 0; i < 3; ++i)
    assemble(cast(now + change * cast(view(mix, {all}, {i, 0}), f32), bf16), outs[i]);
});

Kernel local_response_norm("local_response_norm", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), out = output("out", f32, x.shape());
  Tile energy = full(x.shape(), 0, f32);
  for (int shift = -2; shift <= 2; ++shift) {
    Tile neighbour = fill_padding(view(x, x.shape(), {0, shift, 0, 0}), 0);
    energy += neighbour * neighbour;
  }
  assemble(x * pow(2 + energy * (1e-4 / 5), -0.75), out);
});

Kernel jensen_shannon_divergence("jensen_shannon_divergence", [] {
  Tensor student = input("student", bf16, {"M", "V"}), teacher = input("teacher", bf16, {"M", "V"});
  Tensor loss = output("loss", f32, {"M"});
  for (Index m : loop(0, dim("M"), 1)) {
    Tile log_q = log_softmax_of_rows(cast(view(student, {1, all}, {m, 0}), f32));
    Tile log_p = log_softmax_of_rows(cast(view(teacher, {1, all}, {m, 0}), f32));
    Tile p = exp(log_p), q = exp(log_q), log_mean = log(0.5 * (p + q));
    assemble(squeeze(0.5 * reduce_sum(p * (log_p - log_mean) + q * (log_q - log_mean), 1), 1), {m}, loss);
  }
});

Kernel sum_codebook_embeddings("sum_codebook_embeddings", [] {
  Tensor codes = input("codes", i64, {"B", "K", "T"}), tables = input("tables", bf16, {"K", "V", "D"});
  Tensor out = output("out", bf16, {"B", "T", "D"});
  const int codebooks = static_dim("K");
  for (Index b : loop(0, dim("B"), 1))
    for (Index t : loop(0, dim("T"), 8)) {
      Tile sum = full({8, "D"}, 0, f32);
      for (int k = 0; k < codebooks; ++k)
        sum += cast(gather(tables[{k, all, all}], codes[{b, k, {t, 8}}], 0), f32);
      assemble(cast(sum, bf16), {b, t, 0}, out);
    }
});

// Each channel has a scale and a minimum for every 32 tokens.
Kernel quantize_keys_int4_per_channel("quantize_keys_int4_per_channel", [] {
  Tensor keys = input("keys", f16, {"H", "T", "D"});
  const int width = static_dim("D");
  Tensor packed = output("packed", u8, {"H", "T", width / 2});
  Tensor scales = output("scales", f16, {"H", ceil_div(dim("T"), 32), width});
  Tensor minima = output("minima", f16, scales.shape());
  for (Index h : loop(0, dim("H"), 1))
    for (Index g : loop(0, ceil_div(dim("T"), 32), 1)) {
      Tile group = cast(view(keys, {32, width}, {h, g * 32, 0}), f32);
      Tile low = reduce_min(group, 0), scale = max(reduce_max(group, 0) - low, 1e-4) * (1.0 / 15);
      assemble(pack_4bit(cast((group - low) / scale, u4)), {h, g * 32, 0}, packed);
      assemble(cast(scale, f16), {h, g, 0}, scales);
      assemble(cast(low, f16), {h, g, 0}, minima);
    }
});

Kernel rmsprop_momentum("rmsprop_momentum", [] {
  Tensor p = inout("p", f32, {"N"}), mean_square = inout("mean_square", f32, {"N"});
  Tensor velocity = inout("velocity", f32, {"N"}), g = input("g", f32, {"N"});
  Tile lr = scalar("lr", f32), alpha = scalar("alpha", f32), momentum = scalar("momentum", f32);
  for (Index i : loop(0, dim("N"), 2048)) {
    Tile grad = view(g, {2048}, {i});
    Tile square = alpha * view(mean_square, {2048}, {i}) + (1 - alpha) * grad * grad;
    Tile step = momentum * view(velocity, {2048}, {i}) + grad / (sqrt(square) + 1e-8);
    assemble(view(p, {2048}, {i}) - lr * step, {i}, p);
    assemble(square, {i}, mean_square);
    assemble(step, {i}, velocity);
  }
});

Kernel bias_gelu_backward("bias_gelu_backward", [] {
  Tensor x = input("x", bf16, {"M", "N"}), bias = input("bias", bf16, {"N"}), grad = input("grad", bf16, {"M", "N"});
  Tensor grad_x = output("grad_x", bf16, {"M", "N"}), grad_bias = output("grad_bias", f32, {"N"});
  Tile z = cast(x, f32) + cast(bias, f32);
  Tile t = tanh(0.7978845608 * z * (1 + 0.044715 * z * z));
  Tile slope = 0.5 * (1 + t) + 0.5 * z * (1 - t * t) * (0.7978845608 + 0.1070322243 * z * z);
  Tile grad_z = cast(grad, f32) * slope;
  assemble(cast(grad_z, bf16), grad_x);
  assemble(squeeze(reduce_sum(grad_z, 0), 0), grad_bias);
});

Kernel resize_bicubic("resize_bicubic", [] {
  Tensor x = input("x", f32, {"N", "C", "H", "W"}), out = output("out", f32, {"N", "C", "OH", "OW"});
  Tile step_y = scalar("step_y", f32), step_x = scalar("step_x", f32);
  for (Index n : loop(0, dim("N"), 1))
    for (Index c : loop(0, dim("C"), 1))
      for (Index top : loop(0, dim("OH"), 16))
        for (Index left : loop(0, dim("OW"), 128)) {
          Tile at_y = (cast(iota({16}, 0) + top, f32) + 0.5) * step_y - 0.5;
          Tile at_x = (cast(iota({128}, 0) + left, f32) + 0.5) * step_x - 0.5;
          Tile plane = x[{n, c, all, all}], sum = full({16, 128}, 0, f32);
          for (int i = -1; i <= 2; ++i) {
            Tile row = floor(at_y) + i;
            Tile rows = gather(plane, clamp(cast(row, i64), 0, dim("H") - 1), 0), line = full({16, 128}, 0, f32);
            for (int j = -1; j <= 2; ++j) {
              Tile column = floor(at_x) + j;
              line += gather(rows, clamp(cast(column, i64), 0, dim("W") - 1), 1) * cubic_weight(at_x - column);
            }
            sum += line * unsqueeze(cubic_weight(at_y - row), 1);
          }
          assemble(sum, {n, c, top, left}, out);
        }
});

Kernel channel_shuffle("channel_shuffle", [] {
  const int groups = 3;
  Tensor x = input("x", bf16, {"N", "C", "H", "W"}), out = output("out", bf16, x.shape());
  Tile channel = iota({"C"}, 0);
  assemble(gather(x, channel % groups * (dim("C") / groups) + channel / groups, 1), out);
});

Kernel chunked_log_gate_cumsum("chunked_log_gate_cumsum", [] {
  Tensor gate = input("gate", bf16, {"B", "T", "D"}), out = output("out", f32, gate.shape());
  for (Index b : loop(0, dim("B"), 1))
    for (Index t : loop(0, dim("T"), 64))
      for (Index d : loop(0, dim("D"), 128)) {
        Tile g = cast(gate[{b, {t, 64}, {d, 128}}], f32);
        out[{b, {t, 64}, {d, 128}}] = cumsum((min(g, 0) - log(1 + exp(-abs(g)))) / 16, 0);
      }
});

// With exponential noise, the winner is a draw from the row's distribution.
Kernel exponential_race("exponential_race", [] {
  Tensor probabilities = input("probabilities", f32, {"B", "V"}), noise = input("noise", f32, {"B", "V"});
  assemble(squeeze(argmax(probabilities / noise, 1), 1), output("tokens", i64, {"B"}));
});
