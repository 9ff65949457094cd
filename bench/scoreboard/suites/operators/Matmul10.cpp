#include <tile/tile.h>

#include <cmath>

using namespace tile;

static Tile gelu_by_erf(Tile x) { return 0.5 * x * (1 + erf(x * 0.7071067812)); }

Kernel linear_rms_norm_input_grad("linear_rms_norm_input_grad", [] {
  Tensor grad = input("grad", bf16, {"M", "N"}), w = input("w", bf16, {"N", "D"}), x = input("x", bf16, {"M", "D"});
  Tensor gain = input("gain", bf16, {"D"}), inverse_rms = input("inverse_rms", f32, {"M", 1});
  Tensor out = output("out", bf16, {"M", "D"});
  for (Index m : loop(0, dim("M"), 64)) {
    Tile g = matmul(grad[{{m, 64}, all}], w, f32) * gain;
    Tile factor = inverse_rms[{{m, 64}, all}], normed = x[{{m, 64}, all}] * factor;
    assemble(cast(factor * (g - normed * (reduce_sum(g * normed, 1) / dim("D"))), bf16), {m, 0}, out);
  }
});

Kernel gated_instance_scores("gated_instance_scores", [] {
  Tensor x = input("x", f16, {"M", "K"}), content = input("content", f16, {"F", "K"});
  Tensor gate = input("gate", f16, {"F", "K"}), w = input("w", f16, {"F"}), out = output("out", f16, {"M"});
  for (Index m : loop(0, dim("M"), 128)) {
    Tile rows = x[{{m, 128}, all}], sum = full({128, 1}, 0, f32);
    for (Index f : loop(0, dim("F"), 64)) {
      Tile a = tanh(matmul(rows, content[{{f, 64}, all}], f32, {.b_trans = true}));
      Tile b = sigmoid(matmul(rows, gate[{{f, 64}, all}], f32, {.b_trans = true}));
      sum += reduce_sum(a * b * view(w, {64}, {f}), 1);
    }
    assemble(cast(squeeze(sum, 1), f16), {m}, out);
  }
});

// The polynomial of degree 0 is a constant, and so its weights are the bias.
Kernel chebyshev_kan_layer("chebyshev_kan_layer", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "P", "K"}), bias = input("bias", bf16, {"N"});
  Tensor out = output("out", bf16, {"M", "N"});
  const int degrees = static_dim("P");
  for (Index m : loop(0, dim("M"), 128))
    for (Index n : loop(0, dim("N"), 128)) {
      Tile sum = full({128, 128}, 0, f32);
      for (Index k : loop(0, dim("K"), 64)) {
        Tile t = tanh(cast(view(x, {128, 64}, {m, k}), f32)), previous = full({128, 64}, 1, f32), current = t;
        for (int degree = 0; degree < degrees; ++degree) {
          sum += matmul(cast(current, bf16), w[{{n, 128}, drop(degree), {k, 64}}], f32, {.b_trans = true});
          Tile next = 2 * t * current - previous;
          previous = current;
          current = next;
        }
      }
      assemble(cast(sum + view(bias, {128}, {n}), bf16), {m, n}, out);
    }
});

// The means are whitened already, and the offsets hold the weights and the determinants.
Kernel gaussian_mixture_log_density("gaussian_mixture_log_density", [] {
  Tensor x = input("x", f16, {"M", "D"}), whitening = input("whitening", f16, {"C", "D", "D"});
  Tensor means = input("means", f32, {"C", "D"}), offsets = input("offsets", f32, {"C"});
  Tensor out = output("out", f32, {"M"});
  for (Index m : loop(0, dim("M"), 128)) {
    Tile points = x[{{m, 128}, all}], peak = full({128, 1}, -1e30, f32), total = full({128, 1}, 0, f32);
    for (Index c : loop(0, dim("C"), 1)) {
      Tile away = matmul(points, whitening[{c, all, all}], f32) - means[{c, all}];
      Tile density = view(offsets, {1}, {c}) - 0.5 * reduce_sum(away * away, 1), new_peak = max(peak, density);
      total = total * exp(peak - new_peak) + exp(density - new_peak);
      peak = new_peak;
    }
    assemble(squeeze(peak + log(total), 1), {m}, out);
  }
});

Kernel net_vlad("net_vlad", [] {
  Tensor x = input("x", bf16, {"B", "T", "D"}), w = input("w", bf16, {"C", "D"}), bias = input("bias", bf16, {"C"});
  Tensor centres = input("centres", bf16, {"C", "D"});
  Tile logits = matmul(x, w, f32, {.b_trans = true}) + bias;
  Tile e = exp(logits - reduce_max(logits, 2));
  Tile shares = cast(e / reduce_sum(e, 2), bf16);
  Tile residuals = matmul(shares, x, f32, {.a_trans = true}) - transpose(reduce_sum(shares, 1)) * centres;
  Tile normed = residuals * rsqrt(reduce_sum(residuals * residuals, 2));
  assemble(cast(normed, bf16), output("out", bf16, {"B", "C", "D"}));
});

// The scores are made transposed, so that both sums take them as they are.
Kernel attention_key_value_grads("attention_key_value_grads", [] {
  Tensor q = input("q", bf16, {"H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor grad = input("grad", bf16, q.shape()), lse = input("lse", f32, {"H", "T"});
  Tensor delta = input("delta", f32, {"H", "T"});
  Tensor grad_k = output("grad_k", bf16, q.shape()), grad_v = output("grad_v", bf16, q.shape());
  const int width = static_dim("D");
  const double scale = 1 / std::sqrt(width);
  for (Index h : loop(0, dim("H"), 1))
    for (Index n : loop(0, dim("T"), 128)) {
      Tile keys = k[{h, {n, 128}, all}], values = v[{h, {n, 128}, all}];
      Tile key_sum = full({128, width}, 0, f32), value_sum = full({128, width}, 0, f32);
      for (Index m : loop(0, dim("T"), 64)) {
        Tile queries = q[{h, {m, 64}, all}], incoming = grad[{h, {m, 64}, all}];
        Tile weights = exp(matmul(keys, queries, f32, {.b_trans = true}) * scale - lse[{h, {m, 64}}]);
        value_sum += matmul(cast(weights, bf16), incoming, f32);
        Tile grad_scores = weights * (matmul(values, incoming, f32, {.b_trans = true}) - delta[{h, {m, 64}}]);
        key_sum += matmul(cast(grad_scores, bf16), queries, f32);
      }
      assemble(cast(key_sum * scale, bf16), {h, n, 0}, grad_k);
      assemble(cast(value_sum, bf16), {h, n, 0}, grad_v);
    }
});

// A window of 7 by 7 moves inwards at the borders, so the keys of 8 by 8 queries always lie within 16 by 16.
Kernel neighborhood_attention_2d("neighborhood_attention_2d", [] {
  Tensor q = input("q", f16, {"H", "Y", "X", "D"}), k = input("k", f16, q.shape()), v = input("v", f16, q.shape());
  Tensor out = output("out", f16, q.shape());
  const int width = static_dim("D"), window = 7;
  for (Index h : loop(0, dim("H"), 1))
    for (Index y : loop(0, dim("Y"), 8))
      for (Index x : loop(0, dim("X"), 8)) {
        auto patch = [&](Tensor t, int side, Index top, Index left) {
          return reshape(fill_padding(view(t, {side, side, width}, {h, top, left, 0}), 0), {side * side, width});
        };
        auto near = [&](Tile query, Tile key, Index size) {
          Tile first = min(max(query - window / 2, 0), size - window);
          return key >= first && key < first + window;
        };
        Index top = clamp(y - window / 2, 0, dim("Y") - window), left = clamp(x - window / 2, 0, dim("X") - window);
        Tile i = iota({64, 1}, 0), j = iota({1, 256}, 1);
        Tile visible = near(i / 8 + y, j / 16 + top, dim("Y")) && near(i % 8 + x, j % 16 + left, dim("X"));
        Tile scores = matmul(patch(q, 8, y, x), patch(k, 16, top, left), f32, {.b_trans = true});
        scores = where(visible, scores * (1 / std::sqrt(width)), -1e30);
        Tile e = exp(scores - reduce_max(scores, 1));
        Tile mixed = matmul(cast(e, f16), patch(v, 16, top, left), f32) / reduce_sum(e, 1);
        assemble(reshape(cast(mixed, f16), {8, 8, width}), {h, y, x, 0}, out);
      }
});

// A key takes its share of what the nearer keys have left, so the blocks go backwards from the diagonal.
Kernel stick_breaking_attention("stick_breaking_attention", [] {
  Tensor q = input("q", bf16, {"H", "T", "D"}), k = input("k", bf16, q.shape()), v = input("v", bf16, q.shape());
  Tensor out = output("out", bf16, q.shape());
  const int width = static_dim("D");
  for (Index h : loop(0, dim("H"), 1))
    for (Index m : loop(0, dim("T"), 64)) {
      Tile queries = q[{h, {m, 64}, all}], spent = full({64, 1}, 0, f32), sum = full({64, width}, 0, f32);
      for (Index back : loop(0, m + 1, 64)) {
        Index n = m - back;
        Tile z = matmul(queries, k[{h, {n, 64}, all}], f32, {.b_trans = true}) * (1 / std::sqrt(width));
        Tile earlier = iota({1, 64}, 1) + n < iota({64, 1}, 0) + m;
        Tile cost = where(earlier, max(z, 0) + log(1 + exp(-abs(z))), 0);
        spent += reduce_sum(cost, 1);
        Tile weights = where(earlier, exp(z - (spent - cumsum(cost, 1) + cost)), 0);
        sum += matmul(cast(weights, bf16), v[{h, {n, 64}, all}], f32);
      }
      assemble(cast(sum, bf16), {h, m, 0}, out);
    }
});

// The three digits of an id each pick a slice of one core, which gives a factor 4 of the embedding's width.
Kernel tensor_train_embedding("tensor_train_embedding", [] {
  Tensor ids = input("ids", i64, {"M"}), first = input("first", f16, {"A", 4, "R"});
  const int rank = static_dim("R");
  Tensor middle = input("middle", f16, {"B", rank, 4 * rank}), last = input("last", f16, {"C", rank, 4});
  Tensor out = output("out", f16, {"M", 64});
  for (Index m : loop(0, dim("M"), 8)) {
    Tile id = view(ids, {8}, {m}), upper = id / dim("C");
    Tile two = matmul(gather(first, upper / dim("B"), 0), gather(middle, upper % dim("B"), 0), f16);
    Tile three = matmul(reshape(two, {8, 16, rank}), gather(last, id % dim("C"), 0), f16);
    assemble(reshape(three, {8, 64}), {m, 0}, out);
  }
});

// Only the listed blocks of the product are made, and they are stored one after another.
Kernel block_sampled_product_gelu("block_sampled_product_gelu", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"});
  Tensor rows = input("rows", i32, {"Z"}), columns = input("columns", i32, {"Z"});
  Tensor out = output("out", bf16, {"Z", 128, 128});
  for (Index z : loop(0, dim("Z"), 1)) {
    Index m = read_index(rows, {z}) * 128, n = read_index(columns, {z}) * 128;
    Tile y = matmul(view(x, {128, all}, {m, 0}), view(w, {128, all}, {n, 0}), f32, {.b_trans = true});
    assemble(cast(gelu_by_erf(y), bf16), {z, 0, 0}, out);
  }
});

Kernel low_rank_projected_adam("low_rank_projected_adam", [] {
  Tensor w = input("w", bf16, {"D", "N"}), grad = input("grad", bf16, {"D", "N"});
  Tensor basis = input("basis", bf16, {"D", "R"});
  Tensor mean = input("mean", f32, {"R", "N"}), square = input("square", f32, {"R", "N"});
  Tile narrow = matmul(basis, grad, f32, {.a_trans = true});
  Tile new_mean = 0.9 * mean + 0.1 * narrow, new_square = 0.999 * square + 0.001 * narrow * narrow;
  Tile step = matmul(basis, cast(new_mean / (sqrt(new_square) + 1e-8), bf16), f32);
  assemble(cast(w - scalar("rate", f32) * step, bf16), output("new_w", bf16, w.shape()));
  assemble(new_mean, output("new_mean", f32, mean.shape()));
  assemble(new_square, output("new_square", f32, mean.shape()));
});

// The style scales the inputs and not the weights, so that all the images share the weights.
Kernel style_modulated_conv("style_modulated_conv", [] {
  Tensor x = input("x", f16, {"B", "H", "W", "C"}), w = input("w", f16, {"F", 3, 3, "C"});
  Tensor style = input("style", f16, {"B", "C"}), demodulation = input("demodulation", f16, {"B", "F"});
  Tensor noise = input("noise", f16, {"H", "W", 1}), bias = input("bias", f16, {"F"});
  Tensor out = output("out", f16, {"B", "H", "W", "F"}), styled = temporary(f16, x.shape());
  assemble(x * unsqueeze(unsqueeze(style, 1), 1), styled);
  for (Index b : loop(0, dim("B"), 1))
    for (Index y : loop(0, dim("H"), 1))
      for (Index p : loop(0, dim("W"), 64))
        for (Index f : loop(0, dim("F"), 128)) {
          Tile sum = full({64, 128}, 0, f32);
          for (Index i : loop(0, 3, 1))
            for (Index j : loop(0, 3, 1)) {
              Tile pixels = fill_padding(styled[{b, y + i - 1, {p + j - 1, 64}, all}], 0);
              sum += matmul(pixels, w[{{f, 128}, drop(i), drop(j), all}], f32, {.b_trans = true});
            }
          Tile z = sum * demodulation[{b, {f, 128}}] + noise[{y, {p, 64}, all}] + view(bias, {128}, {f});
          assemble(cast(max(z, 0.2 * z) * std::sqrt(2.0), f16), {b, y, p, f}, out);
        }
});
