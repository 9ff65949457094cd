// Kernels that work along the last axis. None has a loop: the compiler spreads the rows over the device.
#include "kernels/Common.h"

#include <cmath>

namespace tile {
namespace {

/// One that holds both, or else `f32`.
DType widerOf(DType first, DType second) {
  auto [narrow, wide] = bit_width(first) < bit_width(second) ? std::pair(first, second) : std::pair(second, first);
  return narrow == wide || (isWideFloat(wide) && bit_width(narrow) <= 8) ? wide : f32;
}

void rmsNormBody(bool addsResidual, bool writesSum) {
  Tensor x = input("x", any);
  Tile h = x;
  DType sumType = addsResidual ? widerOf(x.dtype(), dtype_of("residual")) : x.dtype();
  DType writtenType = writesSum && given("sum") ? dtype_of("sum") : sumType;
  std::vector<Tensor> terms{x};
  if (addsResidual)
    h = cast(cast(h, f32) + terms.emplace_back(input("residual", any, x.shape())), widerOf(sumType, writtenType));
  Tensor weight = input("weight", any, {x.dim(-1)}), out = output("out", outputType(x.dtype()), x.shape());
  Tensor sum = writesSum ? output("sum", writtenType, x.shape()) : Tensor();
  for (const Tensor &term : terms) {
    allow_in_place(out, term);
    if (writesSum)
      allow_in_place(sum, term);
  }
  Tile eps = given("eps") ? scalar("eps", f32) : full({}, 1e-6, f32);

  // First, so that it is on its way while the row is summed.
  if (writesSum)
    assemble(cast(h, writtenType), sum);
  Tile wide = cast(h, f32), meanSquare = reduce_sum(wide * wide, -1) / x.dim(-1);
  assemble(cast(wide * rsqrt(meanSquare + eps) * weight, out.dtype()), out);
}

Tile softmaxOf(const Tile &logits) {
  Tile weights = exp(cast(logits, f32) - reduce_max(logits, -1));
  return weights * (1 / reduce_sum(weights, -1));
}

void softmaxBody() {
  Tensor x = input("x", any), out = output("out", outputType(x.dtype()), x.shape());
  allow_in_place(out, x);
  assemble(cast(softmaxOf(x), out.dtype()), out);
}

void swigluBody() {
  Tensor gate = input("gate", any), up = input("up", any, gate.shape());
  Tensor out = output("out", outputType(gate.dtype()), gate.shape());
  allow_in_place(out, gate);
  allow_in_place(out, up);
  assemble(cast(swiGlu(cast(gate, f32), cast(up, f32)), out.dtype()), out);
}

void rotaryEmbeddingBody() {
  Tensor x = input("x", any, {"T", "H", "D"});
  Index half = dim("D") / 2;
  require_equal(dim("D") % 2, 0, "the last axis of 'x' must be even");
  Tensor cosines = input("cos", any, {given("positions") ? "P" : "T", half}),
         sines = input("sin", any, cosines.shape());
  Tensor positions = given("positions") ? input("positions", any, {"T"}) : Tensor();
  Tensor out = output("out", outputType(x.dtype()), x.shape());
  allow_in_place(out, x);

  // A pair is two neighbours, or an element of each half. Either way it lies along an axis of size 2.
  const bool interleaved = option("interleaved", false);
  const int pairAxis = interleaved ? 3 : 2;
  Shape pairs = interleaved ? Shape{"T", "H", half, 2} : Shape{"T", "H", 2, half}, one(4, all);
  one[pairAxis] = 1;
  Offsets first(4, 0), second = first;
  second[pairAxis] = 1;
  auto perToken = [&](const Tensor &table) {
    Tile rows = cast(given("positions") ? gather(table, positions, 0) : Tile(table), f32);
    // A row that is not in the table is gathered as zeros, which would pass for a result.
    if (given("positions"))
      rows = where(unsqueeze(cast(positions, i64) >= 0 && positions < dim("P"), 1), rows, NAN);
    return unsqueeze(unsqueeze(rows, 1), pairAxis);
  };

  Tile a = view(reshape(x, pairs), one, first), b = view(reshape(x, pairs), one, second);
  Tile c = perToken(cosines), s = perToken(sines);
  assemble(cast(a * c - b * s, out.dtype()), first, reshape(out, pairs));
  assemble(cast(b * c + a * s, out.dtype()), second, reshape(out, pairs));
}

void topKRouterBody() {
  const int k = positiveOption("k", 2);
  Tensor logits = input("logits", any, {"T", "E"});
  Tensor weights = output("weights", f32, {"T", k}), experts = output("experts", i32, {"T", k});
  require_at_most(k, dim("E"), "option 'k' must not pass the number of experts");

  Tile scores = cast(logits, f32), peak = reduce_max(scores, 1);
  TopK best = top_k(scores, k, 1);
  Tile chosen = exp(best.values - peak);
  assemble(chosen / reduce_sum(option("renormalize", true) ? chosen : exp(scores - peak), 1), weights);
  assemble(cast(best.indices, i32), experts);
}

} // namespace

const Kernel kernels::rms_norm("rms_norm", [] { rmsNormBody(/*addsResidual=*/false, /*writesSum=*/false); });
const Kernel kernels::add_rms_norm("add_rms_norm", [] { rmsNormBody(/*addsResidual=*/true, /*writesSum=*/false); });
const Kernel kernels::add_rms_norm2("add_rms_norm2", [] { rmsNormBody(/*addsResidual=*/true, /*writesSum=*/true); });
const Kernel kernels::softmax("softmax", softmaxBody);
const Kernel kernels::swiglu("swiglu", swigluBody);
const Kernel kernels::rotary_embedding("rotary_embedding", rotaryEmbeddingBody);
const Kernel kernels::top_k_router("top_k_router", topKRouterBody);

} // namespace tile
