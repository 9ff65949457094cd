"""The data and the peers of the programs in Vector1.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, f16, f32, normal, program, sized


def max_pool_2d() -> Comparison:
    x = normal(*sized((128, 64, 112, 112), (2, 3, 13, 18)))
    return against_torch(program("max_pool_2d", x=x), lambda x: F.max_pool2d(x, 3, 2, 1), x, tolerance=0)


def causal_conv_1d_silu() -> Comparison:
    batch, width, length = sized((4, 5120, 2048), (2, 11, 600))
    x, weight, bias = normal(batch, width, length), normal(width, 4, scale=0.5), normal(width)

    def formula(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.silu(F.conv1d(x, weight[:, None], bias, padding=3, groups=width)[..., :length])

    return against_torch(program("causal_conv_1d_silu", x=x, weight=weight, bias=bias), formula, x, weight, bias)


def group_norm_silu() -> Comparison:
    n, c, h, w = sized((32, 320, 64, 64), (2, 96, 7, 9))
    x, weight, bias = normal(n, c, h, w, dtype=f16) + 0.5, normal(c, dtype=f16), normal(c, dtype=f16)

    def formula(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.silu(F.group_norm(x, 32, weight, bias))

    launch = program("group_norm_silu", x=x, weight=weight, bias=bias)
    return against_torch(launch, formula, x, weight, bias, tolerance=2e-3)


def l2_normalize_heads() -> Comparison:
    x = normal(*sized((16384, 32, 128), (37, 3, 40)))
    return against_torch(program("l2_normalize_heads", x=x), lambda x: F.normalize(x, dim=2), x)


def kl_divergence() -> Comparison:
    shape = sized((2048, 32000), (5, 4500))
    log_q, p = normal(*shape, dtype=f32).log_softmax(1), normal(*shape, dtype=f32).softmax(1)

    def formula(log_q: Tensor, p: Tensor) -> Tensor:
        return F.kl_div(log_q, p, reduction="none").sum(1)

    return against_torch(program("kl_divergence", log_q=log_q, p=p), formula, log_q, p, tolerance=1e-4)


def token_and_position_embedding() -> Comparison:
    batch, length, vocabulary, width = sized((32, 1024, 50257, 1600), (3, 21, 50, 70))
    tokens = torch.randint(vocabulary, (batch, length))
    words, positions = normal(vocabulary, width), normal(sized(1024, 30), width)

    def formula(tokens: Tensor, words: Tensor, positions: Tensor) -> Tensor:
        return F.embedding(tokens, words) + positions[:length]

    launch = program("token_and_position_embedding", tokens=tokens, words=words, positions=positions)
    return against_torch(launch, formula, tokens, words, positions, tolerance=1e-3)


def quantize_int8_per_token() -> Comparison:
    x = normal(*sized((16384, 5120), (37, 200)))

    def formula(x: Tensor) -> list[Tensor]:
        scale = x.abs().amax(1, keepdim=True).float().clamp_min(1e-8) / 127
        return [(x / scale).round().to(torch.int8), scale]

    return against_torch(program("quantize_int8_per_token", x=x), formula, x, tolerance=3e-3)


def sgd_nesterov() -> Comparison:
    p, velocity, g = (normal(sized(25_557_032, 5003), dtype=f32) for _ in range(3))
    lr, momentum, decay = 0.1, 0.9, 1e-2

    def formula(p: Tensor, velocity: Tensor, g: Tensor) -> list[Tensor]:
        g = g.add(p, alpha=decay)
        velocity.mul_(momentum).add_(g)
        return [p.sub_(g.add(velocity, alpha=momentum), alpha=lr), velocity]

    state = {"p": p.clone(), "velocity": velocity.clone()}
    launch = program("sgd_nesterov", g=g, lr=lr, momentum=momentum, decay=decay, **state)
    return against_torch(launch, formula, p, velocity, g, tolerance=1e-5, outputs=list(state.values()))


def upsample_nearest_2x() -> Comparison:
    x = normal(*sized((4, 512, 128, 128), (2, 3, 7, 11)), dtype=f16)
    launch = program("upsample_nearest_2x", x=x)
    return against_torch(launch, lambda x: F.interpolate(x, scale_factor=2), x, tolerance=0)


def reflection_pad_2d() -> Comparison:
    x = normal(*sized((8, 64, 256, 256), (2, 3, 13, 19)), dtype=f32)
    launch = program("reflection_pad_2d", x=x)
    return against_torch(launch, lambda x: F.pad(x, (3, 3, 3, 3), mode="reflect"), x, tolerance=0)


def reverse_cumsum() -> Comparison:
    x = normal(*sized((8192, 4096), (5, 700)), dtype=f32)
    return against_torch(program("reverse_cumsum", x=x), lambda x: x.flip(1).cumsum(1).flip(1), x, tolerance=1e-4)


def argmax_middle_axis() -> Comparison:
    x = normal(*sized((64, 1024, 1023), (3, 70, 45)), dtype=f32)
    return against_torch(program("argmax_middle_axis", x=x), lambda x: x.argmax(1), x, tolerance=0)


ROWS: Rows = {
    "max_pool_2d": max_pool_2d,
    "causal_conv_1d_silu": causal_conv_1d_silu,
    "group_norm_silu": group_norm_silu,
    "l2_normalize_heads": l2_normalize_heads,
    "kl_divergence": kl_divergence,
    "token_and_position_embedding": token_and_position_embedding,
    "quantize_int8_per_token": quantize_int8_per_token,
    "sgd_nesterov": sgd_nesterov,
    "upsample_nearest_2x": upsample_nearest_2x,
    "reflection_pad_2d": reflection_pad_2d,
    "reverse_cumsum": reverse_cumsum,
    "argmax_middle_axis": argmax_middle_axis,
}
