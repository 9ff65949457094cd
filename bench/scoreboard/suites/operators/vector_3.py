"""The data and the peers of the programs in Vector3.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, fp8, normal, program, sized


def global_avg_pool_nhwc() -> Comparison:
    x = normal(*sized((256, 28, 28, 512), (3, 5, 7, 70)))
    return against_torch(program("global_avg_pool_nhwc", x=x), lambda x: x.mean((1, 2)), x, tolerance=5e-3)


def heat_step_3d() -> Comparison:
    u, rate = normal(*sized((258, 386, 386), (7, 11, 37)), dtype=f32), 0.1

    def formula(u: Tensor) -> Tensor:
        centre = u[1:-1, 1:-1, 1:-1]
        around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
        return centre + rate * (around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * centre)

    return against_torch(program("heat_step_3d", u=u, rate=rate), formula, u, tolerance=1e-5)


def instance_norm() -> Comparison:
    x = normal(*sized((16, 128, 128, 128), (2, 3, 13, 19)), dtype=f32) + 0.5
    return against_torch(program("instance_norm", x=x), lambda x: F.instance_norm(x), x, tolerance=1e-4)


def layer_norm_over_channels() -> Comparison:
    n, c, pixels = sized((128, 192, 56 * 56), (2, 21, 9 * 11))
    x, weight, bias = normal(n, c, pixels) + 0.5, normal(c), normal(c)

    def formula(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        variance, mean = torch.var_mean(x.float(), 1, correction=0, keepdim=True)
        return ((x - mean) * (variance + 1e-6).rsqrt() * weight[:, None] + bias[:, None]).to(bf16)

    launch = program("layer_norm_over_channels", x=x, weight=weight, bias=bias)
    return against_torch(launch, formula, x, weight, bias, tolerance=5e-3)


def triplet_margin_loss() -> Comparison:
    anchor, positive, negative = (normal(*sized((32768, 1024), (37, 200)), dtype=f32) for _ in range(3))

    def formula(anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_loss(anchor, positive, negative, margin=1.0)

    launch = program("triplet_margin_loss", anchor=anchor, positive=positive, negative=negative, margin=1.0)
    return against_torch(launch, formula, anchor, positive, negative, tolerance=1e-4)


def combine_experts() -> Comparison:
    tokens, k, width = sized((4096, 8, 7168), (13, 8, 1100))
    rows, slots = normal(tokens * k, width), torch.randperm(tokens * k).view(tokens, k)
    weights = normal(tokens, k, dtype=f32).softmax(1)

    def formula(rows: Tensor, slots: Tensor, weights: Tensor) -> Tensor:
        return (rows[slots] * weights[..., None]).sum(1).to(bf16)

    launch = program("combine_experts", rows=rows, slots=slots, weights=weights)
    return against_torch(launch, formula, rows, slots, weights, tolerance=3e-3)


def quantize_fp8_blocks() -> Comparison:
    n, k = sized((18432, 7168), (256, 384))
    w = normal(n, k, scale=0.02)

    def formula(w: Tensor) -> list[Tensor]:
        blocks = w.view(n // 128, 128, k // 128, 128)
        scales = blocks.abs().amax((1, 3), keepdim=True).float().clamp_min(1e-4) / 448
        return [(blocks / scales).to(fp8).view(n, k), scales.view(n // 128, k // 128)]

    return against_torch(program("quantize_fp8_blocks", w=w), formula, w)


def rowwise_adagrad() -> Comparison:
    words, width = sized((500_000, 128), (75, 36))
    table, g = normal(words, width, dtype=f32), normal(words, width, dtype=f32)
    squares, lr = torch.rand(words, 1), 0.05

    def formula(table: Tensor, squares: Tensor, g: Tensor) -> list[Tensor]:
        squares.add_(g.square().mean(1, keepdim=True))
        return [table.addcdiv_(g, squares.sqrt() + 1e-8, value=-lr), squares]

    state = {"table": table.clone(), "squares": squares.clone()}
    launch = program("rowwise_adagrad", g=g, lr=lr, **state)
    return against_torch(launch, formula, table, squares, g, tolerance=1e-5, outputs=list(state.values()))


def grid_sample() -> Comparison:
    n, c, h, w = sized((16, 32, 192, 256), (2, 3, 13, 23))
    x = normal(n, c, h, w, dtype=f32)
    turns = torch.eye(2, 3) + normal(n, 2, 3, dtype=f32, scale=0.05)
    grid = F.affine_grid(turns, [n, c, h, w], align_corners=True)
    launch = program("grid_sample", x=x, grid=grid)
    return against_torch(launch, lambda x, grid: F.grid_sample(x, grid, align_corners=True), x, grid, tolerance=1e-4)


def pixel_shuffle() -> Comparison:
    x = normal(*sized((2, 256, 270, 480), (2, 12, 7, 11)), dtype=f16)
    return against_torch(program("pixel_shuffle", x=x), lambda x: F.pixel_shuffle(x, 2), x, tolerance=0)


def cumprod_over_time() -> Comparison:
    gates = normal(*sized((16, 1024, 2560), (2, 75, 70)), dtype=f32).add(6).sigmoid()
    launch = program("cumprod_over_time", gates=gates)
    return against_torch(launch, lambda gates: gates.cumprod(1), gates, tolerance=1e-4)


def heatmap_peaks() -> Comparison:
    n, joints, h, w = sized((512, 17, 96, 72), (3, 5, 13, 11))
    maps = normal(n, joints, h, w, dtype=f32)

    def formula(maps: Tensor) -> list[Tensor]:
        peaks, best = maps.flatten(2).max(2, keepdim=True)
        return [peaks, torch.cat([best % w, best // w], 2)]

    return against_torch(program("heatmap_peaks", maps=maps), formula, maps, tolerance=0)


ROWS: Rows = {
    "global_avg_pool_nhwc": global_avg_pool_nhwc,
    "heat_step_3d": heat_step_3d,
    "instance_norm": instance_norm,
    "layer_norm_over_channels": layer_norm_over_channels,
    "triplet_margin_loss": triplet_margin_loss,
    "combine_experts": combine_experts,
    "quantize_fp8_blocks": quantize_fp8_blocks,
    "rowwise_adagrad": rowwise_adagrad,
    "grid_sample": grid_sample,
    "pixel_shuffle": pixel_shuffle,
    "cumprod_over_time": cumprod_over_time,
    "heatmap_peaks": heatmap_peaks,
}
