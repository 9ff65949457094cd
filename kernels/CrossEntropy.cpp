// The cross entropy of each row of logits with its target class, and its gradient.
#include "kernels/Common.h"

#include <cmath>

namespace tile {
namespace {

/// What both passes take.
struct Labelled {
  Tensor logits = input("logits", any, {"M", "V"}), target = input("target", any, {"M"});
  int64_t ignored = option("ignore_index", int64_t{-100});

  /// A row whose target is ignored gives 0, and one whose target is no class gives NaN.
  Tile checked(const Index &label, const Tile &result) const {
    auto when = [](const Index &condition) { return full({1, 1}, condition, boolean); };
    return where(when(label == ignored), 0, where(when(label >= 0 && label < dim("V")), result, NAN));
  }
};

void crossEntropyBody() {
  const Labelled rows;
  Tensor loss = output("loss", f32, {"M"}), lse = output("lse", f32, {"M"});
  for (Index m : loop(0, dim("M"))) {
    Index label = read_index(rows.target, {m});
    Tile x = cast(view(rows.logits, {1, all}, {m, 0}), f32), peak = reduce_max(x, 1);
    Tile logSum = log(reduce_sum(exp(x - peak), 1));
    Tile chosen = fill_padding(cast(view(rows.logits, {1, 1}, {m, label}), f32), 0);
    assemble(squeeze(rows.checked(label, peak - chosen + logSum), 1), {m}, loss);
    assemble(squeeze(peak + logSum, 1), {m}, lse);
  }
}

void crossEntropyBackwardBody() {
  const Labelled rows;
  Tensor lse = input("lse", f32, {"M"}), gradLoss = input("grad_loss", any, {"M"});
  Tensor gradLogits = output("grad_logits", rows.logits.dtype(), rows.logits.shape());
  for (Index m : loop(0, dim("M"))) {
    Index label = read_index(rows.target, {m});
    Tile probabilities = exp(cast(view(rows.logits, {1, all}, {m, 0}), f32) - view(lse, {1}, {m}));
    Tile grads = (probabilities - cast(iota({1, "V"}, 1) == label, f32)) * view(gradLoss, {1}, {m});
    assemble(cast(rows.checked(label, grads), gradLogits.dtype()), {m, 0}, gradLogits);
  }
}

} // namespace

const Kernel kernels::cross_entropy("cross_entropy", crossEntropyBody);
const Kernel kernels::cross_entropy_backward("cross_entropy_backward", crossEntropyBackwardBody);

} // namespace tile
