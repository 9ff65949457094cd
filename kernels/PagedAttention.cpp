// Attention of one query for each sequence and head, over a paged cache.
#include "kernels/AttentionScores.h"
#include "kernels/OnlineSoftmax.h"

namespace tile {
namespace {

constexpr int kKeysPerBlock = 128;

/// Which tokens are seen, and where their values are.
enum class Form : uint8_t {
  Paged,  ///< The first `lengths`.
  Sparse, ///< Those that `indices` lists.
  Latent, ///< The first `lengths` of a cache that all heads share, in which each value is the start of its key.
};

void pagedAttentionBody(Form form) {
  const bool isSparse = form == Form::Sparse, isLatent = form == Form::Latent;
  const int D = static_dim("D"), Dv = isLatent ? positiveOption("value_size", 512) : static_dim("Dv");
  const int headsPerItem = isLatent ? 64 : 16, block = isLatent ? kKeysPerBlock / 2 : kKeysPerBlock;
  Tensor q = input("q", any, {"B", "H", D});
  Tensor k = input(isLatent ? "cache" : "k_cache", any,
                   isLatent ? Shape{"pages", "page", D} : Shape{"pages", "page", "Hkv", D});
  Tensor v = isLatent ? k : input("v_cache", k.dtype(), {"pages", "page", "Hkv", Dv});
  refuseUnless(!isLatent || Dv <= D, "option 'value_size' is " + std::to_string(Dv) +
                                         ", but the rows of 'cache' have only " + std::to_string(D) + " elements");
  Index keyHeads = isLatent ? Index(1) : dim("Hkv");
  const Scoring scoring(D);
  const int window = isSparse ? 0 : windowOption();
  Tensor sinks = given("sinks") ? input("sinks", any, {"H"}) : Tensor();
  Tensor pageTable = input("page_table", any, {"B", "P"});
  Tensor tokens = isSparse ? input("indices", any, {"B", "n"}) : input("lengths", any, {"B"});
  Tensor kvScale = given("kv_scale") ? input("kv_scale", f32, {1}) : Tensor();
  Tensor out = output("out", productType(q.dtype()), {"B", "H", Dv});
  Index group = dim("H") / keyHeads, capacity = dim("P") * dim("page");
  require_equal(group * keyHeads, dim("H"), "the heads of 'q' must be a multiple of those of 'k_cache'");

  // The heads that share a key head are the rows of one matmul.
  auto byKeyHead = [&](const Tensor &tensor, int width) { return reshape(tensor, {"B", keyHeads, group, width}); };

  for (Index b : loop(0, dim("B")))
    for (Index h : loop(0, keyHeads))
      for (Index g : loop(0, group, headsPerItem)) {
        Tile queries = view(byKeyHead(q, D), {headsPerItem, D}, {b, h, g, 0});
        Index end = isSparse ? dim("n") : clamp(read_index(tokens, {b}), 0, capacity);
        OnlineSoftmax softmax(headsPerItem);
        Tile result = full({headsPerItem, Dv}, 0, f32);
        for (Index n : loop(window ? max(end - window, 0) : Index(0), end, block)) {
          Tile chosen = isSparse ? view(tokens, {1, block}, {b, n})
                                 : view(iota({1, block}, 1) + n, {all, all}, {0, 0}, {all, end - n});
          auto rowsOf = [&](const Tensor &cache, int width, bool isTrans) {
            int pitch = isLatent ? D : width;
            Tensor byToken = reshape(cache, {dim("pages") * dim("page"), keyHeads * pitch});
            return gather_in_l1(view(byToken, {all, width}, {0, h * pitch}), chosen, view(pageTable, {all}, {b, 0}),
                                dim("page"), width, {.is_b_matrix = true, .is_trans = isTrans});
          };
          Tile scale = given("kv_scale") ? kvScale * scoring.factor() : full({}, scoring.factor(), f32);
          Tile scores = scoring.capped(matmul(queries, rowsOf(k, D, true), f32, {.b_trans = true}) * scale);
          // A token that is nowhere is gathered as zeros, and would still take a share of the weight.
          Tile page = gather(view(pageTable, {1, all}, {b, 0}), chosen / dim("page"), 1);
          Tile exists = cast(page, i64) >= 0 && page < dim("pages");
          scores = where(isSparse ? exists && chosen >= 0 && chosen < capacity : exists, scores, -INFINITY);
          softmax.accumulate(result, scores, rowsOf(v, Dv, false));
        }
        if (given("sinks"))
          softmax.addSinks(result, unsqueeze(view(reshape(sinks, {keyHeads, group}), {headsPerItem}, {h, g}), 1));
        result = softmax.normalize(result);
        assemble(cast(given("kv_scale") ? result * kvScale : result, out.dtype()), {b, h, g, 0}, byKeyHead(out, Dv));
      }
}

} // namespace

const Kernel kernels::paged_attention("paged_attention", [] { pagedAttentionBody(Form::Paged); });
const Kernel kernels::sparse_attention("sparse_attention", [] { pagedAttentionBody(Form::Sparse); });
const Kernel kernels::latent_attention("latent_attention", [] { pagedAttentionBody(Form::Latent); });

} // namespace tile
