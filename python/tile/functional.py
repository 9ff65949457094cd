"""Differentiable functions on PyTorch's tensors. Each is an operator in `torch.ops.tile`.

PyTorch's caches know an operator by its name alone, so one whose results or gradients change form needs a new name.
"""

from typing import Any

import torch
from torch import Tensor

from . import kernels
from ._error import Error
from ._kernel import Kernel
from ._operators import BackwardKernel, KernelOperator, Operator

__all__ = ["attention", "cross_entropy", "layer_norm", "linear", "rms_norm", "rotary_embedding", "softmax", "swiglu"]


def _differentiable(kernel: Kernel, backward: Kernel, **declarations: Any) -> Operator:
    operator = KernelOperator(f"tile::{kernel.name}", kernel, **{"outputs": ["out"], **declarations})
    BackwardKernel(operator, backward)
    return operator


_rms_norm = _differentiable(kernels.rms_norm, kernels.rms_norm_backward, inputs=["x", "weight"], scalars={"eps": float})
_layer_norm = _differentiable(
    kernels.layer_norm, kernels.layer_norm_backward, inputs=["x", "weight", "bias"], scalars={"eps": float}
)
_softmax = _differentiable(kernels.softmax, kernels.softmax_backward, inputs=["x"])
_swiglu = _differentiable(
    kernels.swiglu, kernels.swiglu_backward, inputs=["gate", "up"], scalars={"swiglu_limit": float}
)
_cross_entropy = _differentiable(
    kernels.cross_entropy,
    kernels.cross_entropy_backward,
    inputs=["logits", "target"],
    outputs=["loss", "lse"],
    scalars={"ignore_index": int},
)

# The gradients of a product are products, and that of a rotation is the opposite rotation.

_matmul = KernelOperator(
    "tile::matmul",
    kernels.matmul,
    inputs=["a", "b", "bias"],
    outputs=["out"],
    scalars={"a_trans": bool, "b_trans": bool},
)


def _save_matmul(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, _, ctx.a_trans, ctx.b_trans = inputs
    # Each operand is needed only for the other's gradient, so a frozen layer keeps no activations.
    ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)


def _matmul_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (a, b), a_trans, b_trans = ctx.saved_tensors, bool(ctx.a_trans), bool(ctx.b_trans)
    grad_a = grad_b = None
    if b is not None:
        grad_a = _matmul(b, grad, None, b_trans, True) if a_trans else _matmul(grad, b, None, False, not b_trans)
    if a is not None:
        grad_b = _matmul(grad, a, None, True, a_trans) if b_trans else _matmul(a, grad, None, not a_trans, False)
    return grad_a, grad_b, grad.sum(0, dtype=torch.float32) if ctx.needs_input_grad[2] else None, None, None


_matmul.differentiate(_save_matmul, _matmul_backward)

_rotary = KernelOperator(
    "tile::rotary_embedding",
    kernels.rotary_embedding,
    inputs=["x", "cos", "sin", "positions"],
    outputs=["out"],
    scalars={"interleaved": bool},
)


def _save_rotary(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, cos, sin, positions, ctx.interleaved = inputs
    if cos.requires_grad or sin.requires_grad:
        raise Error("rotary_embedding: 'cos' or 'sin' requires a gradient, but only 'x' gets one")
    ctx.save_for_backward(cos, sin, positions)


def _rotary_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    cos, sin, positions = ctx.saved_tensors
    return _rotary(grad, cos, -sin, positions, ctx.interleaved), None, None, None, None


_rotary.differentiate(_save_rotary, _rotary_backward)

# Attention's results are laid out like its operands, which are mostly [B, S, H, D] transposed. Transposing them back
# then needs no copy.


def _attention_outputs(q: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)


def _run_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Any:
    out, lse = _attention_outputs(q)
    return kernels.attention(q=q, k=k, v=v, mask=mask, causal=causal, scale=scale, out=out, lse=lse)


def _attention_gradients(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    return torch.empty_like(q), torch.empty_like(k), torch.empty_like(v)


def _run_attention_backward(*values: Any) -> Any:
    names = ("q", "k", "v", "mask", "out", "lse", "grad_out", "causal", "scale", "grad_q", "grad_k", "grad_v")
    return kernels.attention_backward(dict(zip(names, (*values, *_attention_gradients(*values)), strict=True)))


_attention = Operator(
    "tile::attention",
    "(Tensor q, Tensor k, Tensor v, Tensor? mask, bool causal, float? scale) -> (Tensor, Tensor)",
    _run_attention,
    _attention_outputs,
)
_attention_backward = Operator(
    "tile::attention_backward",
    "(Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor output, Tensor lse, Tensor grad_out, bool causal, "
    "float? scale) -> (Tensor, Tensor, Tensor)",
    _run_attention_backward,
    _attention_gradients,
)
_attention_backward.refuse_backward(", so there is no second derivative")


def _save_attention(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.causal, ctx.scale = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*tensors, *output)


_attention.differentiate(
    _save_attention,
    lambda ctx, grad, _: (*_attention_backward(*ctx.saved_tensors, grad, ctx.causal, ctx.scale), None, None, None),
)


def _autocast(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The operands of a product, in the type that `torch.autocast` asks for."""
    kind = "cuda" if tensors[0].is_cuda else "cpu"
    if torch.is_autocast_enabled(kind):
        return tuple(each.to(torch.get_autocast_dtype(kind)) for each in tensors)
    return tensors


def _real(function: str, tensor: Tensor) -> Tensor:
    """A result has the type of its first operand, and would be cut to whole numbers."""
    if not tensor.is_floating_point():
        raise Error(f"{function} takes floating-point tensors, but was given {tensor.dtype}")
    return tensor


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, for `x` [..., K] and `weight` [N, K]."""
    x, weight = _autocast(x, weight)
    if x.ndim == 2:
        return _matmul(x, weight, bias, False, True)
    rows = x.flatten(0, -2) if x.ndim > 2 else x[None]
    return _matmul(rows, weight, bias, False, True).view(*x.shape[:-1], weight.shape[0])


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """Along the last axis."""
    return _rms_norm(_real("rms_norm", x), weight, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """Along the last axis."""
    return _layer_norm(_real("layer_norm", x), weight, bias, eps)


def softmax(x: Tensor) -> Tensor:
    """Along the last axis."""
    return _softmax(_real("softmax", x))


def swiglu(gate: Tensor, up: Tensor, limit: float | None = None) -> Tensor:
    """silu(min(gate, limit)) * clamp(up, -limit, limit)."""
    return _swiglu(_real("swiglu", gate), up, limit)


def rotary_embedding(
    x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None, interleaved: bool = False
) -> Tensor:
    """Rotates `x` [..., H, D] by `cos` and `sin` [..., D/2], or by the rows `positions` [...] of tables [P, D/2].

    Their leading axes broadcast to those of `x`. Element i pairs with i + D/2, or if `interleaved`, with its neighbour.
    """
    if _real("rotary_embedding", x).ndim < 3:
        raise Error(f"rotary_embedding: 'x' has shape {list(x.shape)}, but must be [..., tokens, H, D]")
    tokens = x.shape[:-2]
    if positions is None:
        cos, sin = (each.expand(*tokens, -1).flatten(0, -2) for each in (cos, sin))
    else:
        positions = positions.expand(tokens).flatten()
    return _rotary(x.flatten(0, -3), cos, sin, positions, interleaved).view(x.shape)


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, causal: bool = False, scale: float | None = None
) -> Tensor:
    """softmax(q @ k.T * scale) @ v, for `q` [B, H, S, D], and `k` and `v` [B, Hkv, T, D].

    `mask` is boolean, broadcasts to [B, H, S, T], and is true where a query sees a key. With `causal`, the last query
    sees every key, as it must with a cache. A query that sees no key gives zeros. `scale` is 1/sqrt(D) by default.
    """
    if mask is not None:
        mask = mask.expand(*[1] * (4 - mask.ndim), *mask.shape[:-1], k.shape[2])
    return _attention(*_autocast(q, k, v), mask, causal, scale)[0]


def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    """Of `logits` [..., V] with the classes `target` [...], in float32. A class that is out of range gives NaN."""
    if reduction not in ("mean", "sum", "none"):
        raise Error(f"cross_entropy: reduction is {reduction!r}, but must be 'mean', 'sum' or 'none'")
    if target.shape != logits.shape[:-1] or target.is_floating_point():
        raise Error(
            f"cross_entropy: 'target' is {target.dtype} {list(target.shape)}, but must be integers of shape "
            f"{list(logits.shape[:-1])}; the classes are the last axis of 'logits'"
        )
    target = target.long()  # A narrower type may not hold `ignore_index`.
    losses, _ = _cross_entropy(logits.reshape(target.numel(), logits.shape[-1]), target.flatten(), ignore_index)
    if reduction == "none":
        return losses.view(target.shape)
    return losses.sum() if reduction == "sum" else losses.sum() / (target != ignore_index).sum()
