"""What a row of a suite is, and what rows are made with."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

import tile

bf16, f16, f32, fp8 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
Work = Callable[[], Any]
Size = TypeVar("Size")


@dataclass
class Comparison:
    launch: tile.Launch
    #: Gives what the launch should write: a tensor, or one for each output.
    expected: Work
    #: The ratio is to the fastest.
    peers: dict[str, Work]
    tolerance: float = 1e-2
    #: What to check, if not all that the launch writes.
    outputs: Sequence[torch.Tensor] = ()
    #: Autograd cannot be captured in a CUDA graph.
    can_capture: bool = True

    def check(self) -> None:
        """Launches once, and compares each output by its relative error in the L2 norm."""
        expected = self.expected()
        self.launch()
        found = self.outputs or list(self.launch.outputs.values())
        for ours, theirs in zip(found, [expected] if isinstance(expected, torch.Tensor) else expected, strict=True):
            ours, theirs = ours.detach().float().flatten(), theirs.detach().float().flatten()
            error = float((ours - theirs).norm() / theirs.norm().clamp_min(1e-30))
            if math.isnan(error) or error > self.tolerance:
                raise RuntimeError(f"the result is wrong, by {error:.2g} of its norm")


Rows = dict[str, Callable[[], Comparison]]


def on_gpu() -> bool:
    """Rows are made on PyTorch's default device. Off a GPU they are small, and serve only to check results."""
    return bool(torch.get_default_device().type == "cuda")


def sized(full: Size, small: Size) -> Size:
    return full if on_gpu() else small


def capped(*sizes: int) -> list[int]:
    return [sized(size, min(size, 256)) for size in sizes]


def normal(*shape: int, dtype: torch.dtype = bf16, scale: float = 1.0) -> torch.Tensor:
    return (torch.randn(*shape) * scale).to(dtype)


def compiled(function: Callable[..., Any], *arguments: torch.Tensor) -> Work:
    return functools.partial(torch.compile(function, dynamic=False) if on_gpu() else function, *arguments)


def beside(
    launch: tile.Launch, name: str, peer: Work, tolerance: float = 1e-2, outputs: Sequence[torch.Tensor] = ()
) -> Comparison:
    """The usual case, where the one peer also gives the expected result."""
    return Comparison(launch, peer, {name: peer}, tolerance, outputs)


def against_torch(
    launch: tile.Launch,
    formula: Callable[..., Any],
    *tensors: torch.Tensor,
    tolerance: float = 1e-2,
    expected: Work | None = None,
    outputs: Sequence[torch.Tensor] = (),
) -> Comparison:
    """Beside one formula, both as it is and under torch.compile."""
    eager = functools.partial(formula, *tensors)
    peers: dict[str, Work] = {"eager": eager, "torch.compile": compiled(formula, *tensors)}
    return Comparison(launch, expected or eager, peers, tolerance, outputs)


@functools.cache
def _programs() -> dict[str, tile.Kernel]:
    return tile.load(os.environ["TILE_SCOREBOARD_LIBRARY"])


def program(name: str, /, **arguments: object) -> tile.Launch:
    return _programs()[name].prepare(arguments)
