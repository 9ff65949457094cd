"""Times Tile from PyTorch: the host's cost of a call, and a training step of a Llama-shaped block.

    PYTHONPATH=python TILE_LIBRARY=build/lib/libtile.so python bench/pytorch/beside_torch.py [host] [train] [profile]

With no GPU it runs on the CPU, at small sizes.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import tile
import tile.functional

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
#: Llama 3 8B's, on 8,192 tokens.
BATCH, LENGTH, HEADS, KEY_HEADS, HEAD, HIDDEN = (4, 2048, 32, 8, 128, 14336) if ON_GPU else (2, 64, 4, 2, 32, 256)
WIDTH = HEADS * HEAD

Operators = ModuleType | SimpleNamespace


def normal(*shape: int, std: float = 1.0) -> Tensor:
    return (torch.randn(*shape, device=DEVICE) * std).bfloat16()


def wait() -> None:
    if ON_GPU:
        torch.cuda.synchronize()


def median_seconds(works: Mapping[str, Callable[[], object]], calls: int, waits: bool) -> dict[str, float]:
    """The contenders take turns, so that each meets the same clocks. Without `waits`, only the host's time counts."""
    samples: dict[str, list[float]] = {name: [] for name in works}
    warm_ups, rounds = 2, 15
    for _ in range(warm_ups + rounds):
        for name, work in works.items():
            wait()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            if waits:
                wait()
            samples[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(each[warm_ups:]) for name, each in samples.items()}


def host_cost() -> None:
    # On the CPU a launch is over when its call returns, so there the kernel must be next to nothing.
    rows, width = (4, 4096) if ON_GPU else (1, 16)
    x, weight, out, kernel = normal(rows, width), normal(width), normal(rows, width), tile.kernels.rms_norm
    works: dict[str, Callable[[], object]] = {
        "F.rms_norm": lambda: F.rms_norm(x, (width,), weight, 1e-6),
        "by name, making its output": lambda: tile.kernels.rms_norm(x=x, weight=weight),
        "by name, with out": lambda: tile.kernels.rms_norm(x=x, weight=weight, out=out),
        "prepared": kernel.prepare(x=x, weight=weight, out=out),
        "tile.functional.rms_norm": lambda: tile.functional.rms_norm(x, weight),
    }
    # Few enough calls that the driver's queue never fills.
    seconds = median_seconds(works, calls=500, waits=False)
    print("Host cost of a call, and its ratio to F.rms_norm's:")
    for name, each in seconds.items():
        print(f"  {name:32}{1e6 * each:8.1f} us {each / seconds['F.rms_norm']:6.2f}", flush=True)


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (a, b), c, s = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([a * c - b * s, b * c + a * s], -1).to(x.dtype)


PYTORCH = SimpleNamespace(
    linear=F.linear,
    rms_norm=lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6),
    swiglu=lambda gate, up: F.silu(gate) * up,
    rotary_embedding=rotated,
    attention=lambda q, k, v, causal: F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True),
)


def block(ops: Operators, x: Tensor, w: Mapping[str, Tensor], cos: Tensor, sin: Tensor) -> Tensor:
    h = ops.rms_norm(x, w["attention_norm"])
    q, k, v = (ops.linear(h, w[name]).unflatten(-1, (-1, HEAD)) for name in "qkv")
    q, k = ops.rotary_embedding(q, cos, sin), ops.rotary_embedding(k, cos, sin)
    mixed = ops.attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), causal=True)
    x = x + ops.linear(mixed.transpose(1, 2).flatten(2), w["o"])
    h = ops.rms_norm(x, w["mlp_norm"])
    return x + ops.linear(ops.swiglu(ops.linear(h, w["gate"]), ops.linear(h, w["up"])), w["down"])


def angles() -> tuple[Tensor, Tensor]:
    angle = torch.rand(LENGTH, HEAD // 2, device=DEVICE) * 6
    return angle.cos(), angle.sin()


@functools.cache
def training_steps() -> dict[str, Callable[[], Any]]:
    """Each gives the gradients of the block's input and weights."""
    keys = KEY_HEADS * HEAD
    shapes = {"q": (WIDTH, WIDTH), "k": (keys, WIDTH), "v": (keys, WIDTH), "o": (WIDTH, WIDTH)}
    shapes |= {"gate": (HIDDEN, WIDTH), "up": (HIDDEN, WIDTH), "down": (WIDTH, HIDDEN)}
    w = {name: normal(*shape, std=shape[1] ** -0.5) for name, shape in shapes.items()}
    w |= {name: 1 + normal(WIDTH, std=0.1) for name in ("attention_norm", "mlp_norm")}
    x, grad, (cos, sin) = normal(BATCH, LENGTH, WIDTH), normal(BATCH, LENGTH, WIDTH), angles()
    leaves = [each.requires_grad_() for each in (x, *w.values())]

    def step(ops: Operators, compiles: bool) -> Callable[[], Any]:
        forward = torch.compile(block, fullgraph=True) if compiles else block
        return lambda: torch.autograd.grad(forward(ops, x, w, cos, sin), leaves, grad)

    return {
        "torch.compile": step(PYTORCH, compiles=True),
        "PyTorch, eager": step(PYTORCH, compiles=False),
        "Tile, eager": step(tile.functional, compiles=False),
        "Tile in torch.compile": step(tile.functional, compiles=True),
    }


def training_time() -> None:
    steps = training_steps()
    expected, errors = steps["PyTorch, eager"](), {}
    for name, step in steps.items():
        pairs = zip(step(), expected, strict=True)
        errors[name] = float(torch.stack([(a.float() - b.float()).norm() / b.float().norm() for a, b in pairs]).max())
        if not errors[name] < 0.03:
            raise SystemExit(f"a gradient of '{name}' is off by {errors[name]:.3g}")
    seconds = median_seconds(steps, calls=5, waits=True)
    print("A block's forward and backward pass: time, speed beside torch.compile's, and the worst gradient's error:")
    for name, each in seconds.items():
        print(
            f"  {name:32}{1e3 * each:8.3f} ms {seconds['torch.compile'] / each:6.2f} {errors[name]:10.1e}", flush=True
        )


def training_profile() -> None:
    kind = torch.autograd.DeviceType.CUDA if ON_GPU else torch.autograd.DeviceType.CPU
    steps = training_steps()
    for name in ("torch.compile", "Tile, eager"):
        for _ in range(3):
            steps[name]()
        wait()
        with torch.profiler.profile() as profile:
            steps[name]()
            wait()
        print(f"The kernels of one step of '{name}', in order:")
        events = [each for each in profile.events() if each.device_type == kind and not each.cpu_parent]
        for event in sorted(events, key=lambda each: each.time_range.start):
            print(f"  {event.time_range.elapsed_us():8.0f} us  {event.name[:90]}", flush=True)


def main() -> None:
    benchmarks = {"host": host_cost, "train": training_time, "profile": training_profile}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["host", "train"], help="by default, host and train")
    names = parser.parse_args().names
    if unknown := set(names) - benchmarks.keys():
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    print(f"{torch.cuda.get_device_name() if ON_GPU else 'The CPU'}, PyTorch {torch.__version__}")
    for name in names:
        benchmarks[name]()


if __name__ == "__main__":
    main()
