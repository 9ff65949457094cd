"""A linear layer with 4-bit weights and bf16 activations, in each format."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tile import Bits, kernels

from .comparison import Comparison, Rows, Work, bf16, capped, f16, f32, fp8, normal, on_gpu

FP4_VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6]


class Integers(NamedTuple):
    scale: torch.dtype
    zero: torch.dtype | None = None
    group: int = 128


#: The last three are as `Checkpoint` gives them. AWQ's are the same as GPTQ's.
INTEGERS = {
    "int4": Integers(f32),
    "int4 with zero points": Integers(f32, f32),
    "compressed-tensors": Integers(bf16),
    "GPTQ": Integers(f16, torch.int8),
    "MLX": Integers(bf16, f32, 64),
}


def weights_of(kind: str, codes: Tensor, packed: Tensor) -> tuple[dict[str, Any], Tensor]:
    """The arguments, and the values that they stand for."""
    n, k = codes.shape
    if kind == "MXFP4":
        exponents = torch.randint(120, 128, (n, k // 32), dtype=torch.uint8)
        values = torch.tensor(FP4_VALUES)[codes] * (exponents.float() - 127).exp2().repeat_interleave(32, 1)
        return {"w": Bits(packed, "f4e2m1"), "w_scale": Bits(exponents, "f8e8m0")}, values
    if kind == "NVFP4":
        scales = (torch.rand(n, k // 16) + 0.5).to(fp8)
        values = torch.tensor(FP4_VALUES)[codes] * scales.float().repeat_interleave(16, 1)
        return {"w": Bits(packed, "f4e2m1"), "w_scale": scales}, values
    scale, zero, group = INTEGERS[kind]
    scales = (torch.rand(n, k // group) + 0.5).to(scale)
    zeros = torch.randint(-2, 3, scales.shape).to(zero) if zero else None
    steps = codes - 8 - (0 if zeros is None else zeros.repeat_interleave(group, 1))
    return {"w": packed, "w_scale": scales, "w_offset": zeros}, steps * scales.float().repeat_interleave(group, 1)


def four_bit(kind: str, rows: int) -> Comparison:
    m, n, k = capped(rows, 14336, 4096)
    x, codes, wide = normal(m, k), torch.randint(16, (n, k)), normal(n, k)
    packed = (codes[:, 0::2] | codes[:, 1::2] << 4).to(torch.uint8)
    weights, values = weights_of(kind, codes, packed)
    peers: dict[str, Work] = {"bf16 cuBLAS": lambda: x @ wide.T}
    if on_gpu() and m <= 16:
        repacked, both = torch._convert_weight_to_int4pack(packed, 8), normal(k // 128, n, 2)
        peers["tinygemm"] = lambda: torch._weight_int4pack_mm(x, repacked, 128, both)
    return Comparison(kernels.quant_linear.prepare(x=x, **weights), lambda: x.float() @ values.T, peers)


ROWS: Rows = {
    f"{kind} {rows}x14336x4096": partial(four_bit, kind, rows)
    for kind in ("compressed-tensors", "GPTQ", "MLX", "MXFP4", "NVFP4")
    for rows in (1, 8, 16, 64, 256, 2048)
}
