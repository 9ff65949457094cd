#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile log_softmax_of_rows(Tile x) {
  Tile shifted = x - reduce_max(x, 1);
  return shifted - log(reduce_sum(exp(shifted), 1));
}

Kernel gru_cell("gru_cell", [] {
  Tensor x = input("x", f16, {"B", "K"}), h = input("h", f16, {"B", "H"});
  Tensor wx = input("wx", f16, {3, "H", "K"}), wh = input("wh", f16, {3, "H", "H"});
  Tensor bx = input("bx", f16, {3, "H"}), bh = input("bh", f16, {3, "H"}), out = output("out", f16, {"B", "H"});
  for (Index m : loop(0, dim("B"), 128))
    for (Index n : loop(0, dim("H"), 64)) {
      auto linear = [&](Tensor from, Tensor w, Tensor bias, int gate) {
        return matmul(from[{{m, 128}, all}], w[{gate, {n, 64}, all}], f32, {.b_trans = true}) + bias[{gate, {n, 64}}];
      };
      Tile reset = sigmoid(linear(x, wx, bx, 0) + linear(h, wh, bh, 0));
      Tile keep = sigmoid(linear(x, wx, bx, 1) + linear(h, wh, bh, 1));
      Tile fresh = tanh(linear(x, wx, bx, 2) + reset * linear(h, wh, bh, 2));
      assemble(cast(fresh + keep * (view(h, {128, 64}, {m, n}) - fresh), f16), {m, n}, out);
    }
});

Kernel low_rank_hadamard_merge("low_rank_hadamard_merge", [] {
  Tensor w = input("w", bf16, {"N", "K"});
  Tensor up1 = input("up1", bf16, {"N", "R"}), down1 = input("down1", bf16, {"R", "K"});
  Tensor up2 = input("up2", bf16, {"N", "R"}), down2 = input("down2", bf16, {"R", "K"});
  Tile change = matmul(up1, down1, f32) * matmul(up2, down2, f32);
  assemble(cast(w + scalar("alpha", f32) * change, bf16), output("out", bf16, w.shape()));
});

Kernel linear_distillation_loss("linear_distillation_loss", [] {
  Tensor student = input("student", bf16, {"M", "S"}), student_head = input("student_head", bf16, {"V", "S"});
  Tensor teacher = input("teacher", bf16, {"M", "T"}), teacher_head = input("teacher_head", bf16, {"V", "T"});
  Tile temperature = scalar("temperature", f32);
  Tile found = log_softmax_of_rows(matmul(student, student_head, f32, {.b_trans = true}) / temperature);
  Tile wanted = log_softmax_of_rows(matmul(teacher, teacher_head, f32, {.b_trans = true}) / temperature);
  assemble(squeeze(reduce_sum(exp(wanted) * (wanted - found), 1), 1), output("loss", f32, {"M"}));
});

Kernel linear_dgelu_bias_grad("linear_dgelu_bias_grad", [] {
  Tensor grad = input("grad", bf16, {"M", "D"}), w = input("w", bf16, {"D", "F"});
  Tensor before = input("before", bf16, {"M", "F"});
  Tensor grad_before = output("grad_before", bf16, {"M", "F"}), grad_bias = output("grad_bias", f32, {"F"});
  assemble(full({"F"}, 0, f32), grad_bias);
  for (Index m : loop(0, dim("M"), 128))
    for (Index f : loop(0, dim("F"), 128)) {
      Tile z = cast(view(before, {128, 128}, {m, f}), f32), t = tanh(0.7978845608 * z * (1 + 0.044715 * z * z));
      Tile slope = 0.5 * (1 + t) + 0.5 * z * (1 - t * t) * (0.7978845608 + 0.1070322243 * z * z);
      Tile g = matmul(view(grad, {128, all}, {m, 0}), view(w, {all, 128}, {0, f}), f32) * slope;
      assemble(cast(g, bf16), {m, f}, grad_before);
      atomic_add(squeeze(reduce_sum(g, 0), 0), {f}, grad_bias);
    }
});

Kernel triangle_multiplication_norm("triangle_multiplication_norm", [] {
  Tensor a = input("a", bf16, {"N", "N", "C"}), b = input("b", bf16, a.shape());
  Tensor gain = input("gain", bf16, {"C"}), bias = input("bias", bf16, {"C"});
  Tile planes = matmul(transpose(a, {2, 0, 1}), transpose(b, {2, 0, 1}), bf16, {.b_trans = true});
  Tile pairs = cast(transpose(planes, {1, 2, 0}), f32);
  Tile centred = pairs - reduce_sum(pairs, 2) / dim("C");
  Tile normed = centred * rsqrt(reduce_sum(centred * centred, 2) / dim("C") + 1e-5);
  assemble(cast(normed * gain + bias, bf16), output("out", bf16, a.shape()));
});

// Channels attend to channels, so the norms of q and k can be applied to the small matrix of scores.
Kernel cross_covariance_attention("cross_covariance_attention", [] {
  Tensor q = input("q", bf16, {"B", "T", "H", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor temperature = input("temperature", f32, {"H"}), out = output("out", bf16, q.shape());
  auto inverse_norms = [](Tile t) { return rsqrt(reduce_sum(cast(t, f32) * cast(t, f32), 0)); };
  for (Index b : loop(0, dim("B"), 1))
    for (Index h : loop(0, dim("H"), 1)) {
      Tile queries = q[{b, all, drop(h), all}], keys = k[{b, all, drop(h), all}];
      Tile scores = matmul(queries, keys, f32, {.a_trans = true}) * view(temperature, {1}, {h});
      scores = scores * transpose(inverse_norms(queries)) * inverse_norms(keys);
      Tile e = exp(scores - reduce_max(scores, 1));
      Tile mixing = cast(e / reduce_sum(e, 1), bf16);
      for (Index t : loop(0, dim("T"), 128))
        out[{b, {t, 128}, drop(h), all}] = matmul(v[{b, {t, 128}, drop(h), all}], mixing, bf16, {.b_trans = true});
    }
});

// A step takes one row of the image's keys, so that one term of the bias is a column and the other never changes.
Kernel decomposed_position_attention("decomposed_position_attention", [] {
  Tensor q = input("q", bf16, {"H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor by_row = input("by_row", bf16, {"H", "T", "Y"}), by_column = input("by_column", bf16, {"H", "T", "X"});
  Tensor out = output("out", bf16, q.shape());
  const int width = static_dim("D"), columns = static_dim("X");
  require_equal(dim("T"), dim("Y") * columns, "a token for each place in the image");
  for (Index h : loop(0, dim("H"), 1))
    for (Index m : loop(0, dim("T"), 128)) {
      Tile queries = q[{h, {m, 128}, all}], across = by_column[{h, {m, 128}, all}];
      Tile peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32), sum = full({128, width}, 0, f32);
      for (Index y : loop(0, dim("Y"), 1)) {
        Tile scores = matmul(queries, k[{h, {y * columns, columns}, all}], f32, {.b_trans = true});
        scores = scores * (1 / std::sqrt(width)) + across + by_row[{h, {m, 128}, {y, 1}}];
        Tile new_peak = max(peak, reduce_max(scores, 1));
        Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
        total = total * fade + reduce_sum(weights, 1);
        sum = sum * fade + matmul(cast(weights, bf16), v[{h, {y * columns, columns}, all}], f32);
        peak = new_peak;
      }
      assemble(cast(sum / total, bf16), {h, m, 0}, out);
    }
});

Kernel paged_fp8_cache_attention("paged_fp8_cache_attention", [] {
  Tensor q = input("q", bf16, {"B", "G", "R", "D"}), out = output("out", bf16, q.shape());
  Tensor k = input("k", f8e4m3, {"P", "S", "G", "D"}), v = input("v", f8e4m3, k.shape());
  Tensor pages = input("pages", i32, {"B", "L"}), lengths = input("lengths", i32, {"B"});
  Tile k_scale = scalar("k_scale", f32), v_scale = scalar("v_scale", f32);
  const int heads = static_dim("R"), width = static_dim("D"), slots = static_dim("S");
  for (Index b : loop(0, dim("B"), 1))
    for (Index g : loop(0, dim("G"), 1)) {
      Index length = read_index(lengths, {b});
      Tile queries = q[{b, g, all, all}];
      Tile peak = full({heads, 1}, -1e30, f32), total = full({heads, 1}, 0, f32), sum = full({heads, width}, 0, f32);
      for (Index p : loop(0, ceil_div(length, slots), 1)) {
        Index page = read_index(pages, {b, p});
        Tile scores = matmul(queries, k[{page, all, drop(g), all}], f32, {.b_trans = true});
        scores = where(iota({1, slots}, 1) + p * slots < length, scores * (k_scale / std::sqrt(width)), -1e30);
        Tile new_peak = max(peak, reduce_max(scores, 1));
        Tile weights = exp(scores - new_peak), fade = exp(peak - new_peak);
        total = total * fade + reduce_sum(weights, 1);
        sum = sum * fade + matmul(cast(weights, bf16), v[{page, all, drop(g), all}], f32);
        peak = new_peak;
      }
      assemble(cast(sum * v_scale / total, bf16), {b, g, 0, 0}, out);
    }
});

// Each expert has chosen C tokens. Any number of them may choose one token, so the sums are kept in f32.
Kernel expert_choice_down_scatter("expert_choice_down_scatter", [] {
  Tensor hidden = input("hidden", bf16, {"E", "C", "F"}), w = input("w", bf16, {"E", "D", "F"});
  Tensor tokens = input("tokens", i64, {"E", "C"}), gates = input("gates", f32, {"E", "C"});
  Tensor residual = input("residual", bf16, {"T", "D"}), sums = temporary(f32, {"T", "D"});
  Tensor out = output("out", bf16, {"T", "D"});
  assemble(cast(residual, f32), sums);
  for (Index e : loop(0, dim("E"), 1))
    for (Index c : loop(0, dim("C"), 128))
      for (Index d : loop(0, dim("D"), 128)) {
        Tile y = matmul(hidden[{e, {c, 128}, all}], w[{e, {d, 128}, all}], f32, {.b_trans = true});
        scatter_add(y * unsqueeze(gates[{e, {c, 128}}], 1), tokens[{e, {c, 128}}], 0, {0, d}, sums);
      }
  assemble(cast(sums, bf16), out);
});

Kernel transducer_joint("transducer_joint", [] {
  Tensor audio = input("audio", bf16, {"B", "T", "J"}), text = input("text", bf16, {"B", "U", "J"});
  Tensor w = input("w", bf16, {"V", "J"}), bias = input("bias", bf16, {"V"});
  Tile joined = cast(tanh(cast(unsqueeze(audio, 2), f32) + unsqueeze(text, 1)), bf16);
  assemble(cast(matmul(joined, w, f32, {.b_trans = true}) + bias, bf16), output("out", bf16, {"B", "T", "U", "V"}));
});

// The height and the width are even.
Kernel correlation_pyramid("correlation_pyramid", [] {
  Tensor first = input("first", f16, {"B", "P", "C"}), second = input("second", f16, {"B", "H", "W", "C"});
  Tensor fine = output("fine", f16, {"B", "P", "H", "W"});
  Tensor coarse = output("coarse", f16, {"B", "P", dim("H") / 2, dim("W") / 2});
  const double scale = 1 / std::sqrt(static_dim("C"));
  for (Index b : loop(0, dim("B"), 1))
    for (Index p : loop(0, dim("P"), 128))
      for (Index y : loop(0, dim("H") / 2, 1))
        for (Index x : loop(0, dim("W"), 64)) {
          Tile both = full({128, 64}, 0, f32);
          for (int row = 0; row < 2; ++row) {
            Tile others = second[{b, 2 * y + row, {x, 64}, all}];
            Tile products = matmul(first[{b, {p, 128}, all}], others, f32, {.b_trans = true}) * scale;
            fine[{b, {p, 128}, drop(2 * y + row), {x, 64}}] = cast(products, f16);
            both += fill_padding(products, 0);
          }
          Tile means = squeeze(reduce_sum(reshape(both, {128, 32, 2}), 2), 2) * 0.25;
          coarse[{b, {p, 128}, drop(y), {x / 2, 32}}] = cast(means, f16);
        }
});

Kernel angular_margin_logits("angular_margin_logits", [] {
  Tensor x = input("x", f16, {"M", "K"}), w = input("w", f16, {"N", "K"}), labels = input("labels", i64, {"M"});
  const double margin = 0.5, scale = 64;
  auto inverse_norms = [](Tile t) { return rsqrt(reduce_sum(cast(t, f32) * cast(t, f32), 1)); };
  Tile cosine = matmul(x, w, f32, {.b_trans = true}) * inverse_norms(x) * transpose(inverse_norms(w));
  Tile widened = cosine * std::cos(margin) - sqrt(max(1 - cosine * cosine, 0)) * std::sin(margin);
  Tile logits = scale * where(iota({1, "N"}, 1) == unsqueeze(labels, 1), widened, cosine);
  assemble(cast(logits, f16), output("out", f16, {"M", "N"}));
});
