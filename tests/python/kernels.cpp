#include <tile/tile.h>

using namespace tile;

#ifndef FACTOR
#define FACTOR 1
#endif

const Kernel axpy("axpy", [] {
  Tensor x = input("x", any, {"N"}), y = inout("y", x.dtype(), {"N"});
  assemble(cast(scalar("alpha", f32) * x + y, y.dtype()), y);
});

// The temporary makes it need a workspace on every device.
const Kernel reverse("reverse twice", [] {
  Tensor x = input("the input", f32, {"N"}), out = output("out", f32, {"N"}), between = temporary(f32, {"N"});
  Tile backwards = dim("N") - 1 - iota({"N"}, 0);
  assemble(gather(x, backwards, 0) * FACTOR, between);
  assemble(gather(between, backwards, 0), out);
});

// Each way but the first two leaves some of `out` as it was, or depends on what it held.
const Kernel partly("partly", [] {
  Tensor x = input("x", f32, {"M", "N"}), out = output("out", f32, x.shape());
  std::string way = option("way", "");
  auto copyRows = [&](const Index &begin, const Index &end, int step) {
    for (Index m : loop(begin, end, step))
      assemble(view(x, {4, all}, {m, 0}), {m, 0}, out);
  };
  if (way == "in a loop") {
    copyRows(0, dim("M"), 4);
  } else if (way == "in halves") {
    copyRows(0, 8, 4);
    copyRows(8, dim("M"), 4);
  } else if (way == "one half twice") {
    copyRows(0, 8, 4);
    copyRows(0, 8, 4);
  } else if (way == "late") {
    copyRows(4, dim("M"), 4);
  } else if (way == "early") {
    copyRows(0, dim("M") - 4, 4);
  } else if (way == "with gaps") {
    copyRows(0, dim("M"), 8);
  } else if (way == "by data") {
    copyRows(0, read_index(cast(x, i32), {0, 0}), 4);
  } else if (way == "narrow") {
    assemble(view(x, {all, 4}, {0, 0}), out);
  } else if (way == "shifted") {
    for (Index m : loop(0, dim("M")))
      assemble(view(x, {all}, {m + 1, 0}), {m, 0}, out);
  } else if (way == "from before the start") {
    for (Index m : loop(0, dim("M"), 4))
      assemble(view(x, {4, 32}, {m, -2}), {m, 0}, out);
  } else if (way == "diagonal") {
    for (Index m : loop(0, dim("M"), 4))
      assemble(view(x, {4, 4}, {m, m}), {m, m}, out);
  } else if (way == "in a branch") {
    when(dim("M") > 100, [&] { assemble(x, out); });
  } else if (way == "reshaped") {
    assemble(view(reshape(x, {dim("M") * dim("N")}), {all}, {0}), reshape(out, {dim("N")}));
  } else {
    atomic_add(x, {0, 0}, out);
  }
});

const Kernel repeat("repeat", [] {
  Tile x = input("x", f32, {"N"}), sum = x;
  Tensor out = output("out", f32, {"N"});
  for (Index step : loop(0, scalar_index("times"))) {
    (void)step;
    sum += x;
  }
  assemble(sum, out);
});

const Kernel checked("checked", [] {
  Tensor x = input("x", f32, {"N"});
  check(x > 0, "x must be positive");
  assemble(log2(x), output("out", f32, {"N"}));
});

const Kernel power("power", [] {
  Tensor x = input("x", f32), gain = input("gain", f32, x.shape());
  assemble(gain * pow(x, scalar("exponent", f32)) + option("shift", 0.0), output("y", f32, x.shape()));
});

const Kernel powerBackward("power_backward", [] {
  Tensor x = input("x", f32), y = input("y", f32, x.shape()), gradY = input("grad_y", f32, x.shape());
  assemble(gradY * scalar("exponent", f32) * (y - option("shift", 0.0)) / x, output("grad_x", f32, x.shape()));
});

// The shape of its output depends on a number that the body asks for.
const Kernel leadingHalf("leading_half", [] {
  const int width = static_dim("N");
  Tensor x = input("x", f32, {"M", width});
  assemble(view(x, {all, width / 2}, {0, 0}), output("out", f32, {"M", width / 2}));
});
