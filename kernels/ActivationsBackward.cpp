// The gradients of softmax and swiglu.
#include "kernels/Common.h"

namespace tile {
namespace {

void softmaxBackwardBody() {
  Tensor out = input("out", any), gradOut = input("grad_out", any, out.shape());
  Tensor gradX = output("grad_x", out.dtype(), out.shape());
  Tile probabilities = cast(out, f32), grads = cast(gradOut, f32);
  assemble(cast(probabilities * (grads - reduce_sum(probabilities * grads, -1)), gradX.dtype()), gradX);
}

void swigluBackwardBody() {
  Tensor gate = input("gate", any), up = input("up", any, gate.shape()), gradOut = input("grad_out", any, gate.shape());
  Tensor gradGate = output("grad_gate", gate.dtype(), gate.shape()), gradUp = output("grad_up", up.dtype(), up.shape());

  Tile g = cast(gate, f32), u = cast(up, f32), towardGate = cast(gradOut, f32), towardUp = towardGate;
  if (given("swiglu_limit")) {
    // A value that the limit replaced has no effect on the result.
    Tile limit = scalar("swiglu_limit", f32);
    towardGate = where(g > limit, 0, towardGate);
    towardUp = where(abs(u) > limit, 0, towardUp);
    g = min(g, limit);
    u = clamp(u, -limit, limit);
  }
  Tile s = sigmoid(g);
  assemble(cast(towardGate * u * s * (1 + g * (1 - s)), gate.dtype()), gradGate);
  assemble(cast(towardUp * g * s, up.dtype()), gradUp);
}

} // namespace

const Kernel kernels::softmax_backward("softmax_backward", softmaxBackwardBody);
const Kernel kernels::swiglu_backward("swiglu_backward", swigluBackwardBody);

} // namespace tile
