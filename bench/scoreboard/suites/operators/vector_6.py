"""The data and the peers of the programs in Vector6.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, f16, f32, fp8, normal, program, sized


def masked_mean_pool() -> Comparison:
    batch, length, width = sized((256, 512, 1024), (3, 37, 70))
    hidden = normal(batch, length, width)
    mask = (torch.arange(length) < torch.randint(length // 2, length + 1, (batch, 1))).long()

    def formula(hidden: Tensor, mask: Tensor) -> Tensor:
        weight = mask[..., None].to(hidden.dtype)
        return ((hidden * weight).sum(1, dtype=f32) / mask.sum(1, keepdim=True).clamp_min(1)).to(hidden.dtype)

    return against_torch(program("masked_mean_pool", hidden=hidden, mask=mask), formula, hidden, mask)


def separable_blur_5x5() -> Comparison:
    x = normal(*sized((32, 3, 512, 512), (2, 3, 37, 141)), dtype=f32)
    taps = (-torch.arange(-2.0, 3.0).square() / 2.42).softmax(0)
    window = torch.outer(taps, taps).expand(3, 1, 5, 5).contiguous()
    launch = program("separable_blur_5x5", x=x, taps=taps)
    return against_torch(launch, lambda x, window: F.conv2d(x, window, padding=2, groups=3), x, window, tolerance=2e-3)


def frobenius_normalize() -> Comparison:
    x = normal(*sized((16, 64, 256, 256), (2, 5, 13, 19)), dtype=f32)
    launch = program("frobenius_normalize", x=x)
    return against_torch(launch, lambda x: x / torch.linalg.vector_norm(x), x, tolerance=1e-4)


def smooth_l1_loss() -> Comparison:
    shape = sized((8192, 4096), (37, 300))
    prediction, target = normal(*shape, dtype=f32), normal(*shape, dtype=f32)
    launch = program("smooth_l1_loss", prediction=prediction, target=target)
    return against_torch(launch, F.smooth_l1_loss, prediction, target, tolerance=1e-4)


def factorization_machine() -> Comparison:
    batch, fields, features, width = sized((65536, 39, 2_086_936, 32), (75, 7, 101, 12))
    ids = torch.randint(features, (batch, fields))
    factors, weights = normal(features, width, dtype=f32, scale=0.2), normal(features, dtype=f32)

    def formula(ids: Tensor, factors: Tensor, weights: Tensor) -> Tensor:
        rows = F.embedding(ids, factors)
        return weights[ids].sum(1) + 0.5 * (rows.sum(1).square() - rows.square().sum(1)).sum(1)

    launch = program("factorization_machine", ids=ids, factors=factors, weights=weights)
    return against_torch(launch, formula, ids, factors, weights, tolerance=1e-4)


def cast_transpose_fp8() -> Comparison:
    rows, width = sized((8192, 8192), (150, 200))
    x, scale, running_max = normal(rows, width), torch.tensor([71.3]), torch.ones(1)

    def formula(x: Tensor, scale: Tensor, running_max: Tensor) -> list[Tensor]:
        q = (x.float() * scale).clamp(-448, 448).to(fp8)
        return [q, q.t().contiguous(), running_max.clamp_min_(x.abs().amax().float())]

    written = {
        "q": torch.empty(rows, width, dtype=fp8),
        "q_t": torch.empty(width, rows, dtype=fp8),
        "running_max": running_max.clone(),
    }
    launch = program("cast_transpose_fp8", x=x, scale=scale, **written)
    return against_torch(launch, formula, x, scale, running_max, tolerance=1e-3, outputs=list(written.values()))


def adafactor() -> Comparison:
    rows, columns = sized((10240, 4096), (75, 130))
    p, g = normal(rows, columns, dtype=f32), normal(rows, columns, dtype=f32)
    row_moment, column_moment = torch.rand(rows, 1) + 0.1, torch.rand(1, columns) + 0.1
    lr, beta = 0.1, 0.8

    def formula(p: Tensor, row_moment: Tensor, column_moment: Tensor, g: Tensor) -> list[Tensor]:
        square = g.square() + 1e-30
        row_moment.lerp_(square.mean(1, keepdim=True), 1 - beta)
        column_moment.lerp_(square.mean(0, keepdim=True), 1 - beta)
        update = g * (row_moment / row_moment.mean()).rsqrt() * column_moment.rsqrt()
        return [p.sub_(update * (lr / update.square().mean().sqrt().clamp_min(1))), row_moment, column_moment]

    state = {"p": p.clone(), "row_moment": row_moment.clone(), "column_moment": column_moment.clone()}
    launch = program("adafactor", g=g, lr=lr, beta=beta, **state)
    return against_torch(launch, formula, p, row_moment, column_moment, g, tolerance=1e-5, outputs=list(state.values()))


def snake_activation() -> Comparison:
    batch, channels, length = sized((16, 192, 24000), (2, 7, 301))
    x = normal(batch, channels, length)
    log_alpha, log_beta = (normal(channels, 1, dtype=f32, scale=0.5) for _ in range(2))

    def formula(x: Tensor, log_alpha: Tensor, log_beta: Tensor) -> Tensor:
        return (x + (x * log_alpha.exp()).sin().square() * (-log_beta).exp()).to(x.dtype)

    launch = program("snake_activation", x=x, log_alpha=log_alpha, log_beta=log_beta)
    return against_torch(launch, formula, x, log_alpha, log_beta, tolerance=2e-3)


def nv12_to_planar_rgb() -> Comparison:
    n, h, w = sized((16, 1080, 1920), (2, 22, 150))
    luma = torch.randint(16, 236, (n, h, w), dtype=torch.uint8)
    chroma = torch.randint(16, 241, (n, h // 2, w // 2, 2), dtype=torch.uint8)

    def formula(luma: Tensor, chroma: Tensor) -> Tensor:
        y = (luma.float() - 16) / 219
        uv = ((chroma.float() - 128) / 224).repeat_interleave(2, 1).repeat_interleave(2, 2)
        u, v = uv.unbind(3)
        planes = [y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u]
        return torch.stack([plane.clamp(0, 1).half() for plane in planes], 1)

    return against_torch(program("nv12_to_planar_rgb", luma=luma, chroma=chroma), formula, luma, chroma, tolerance=1e-3)


def unfold_3x3() -> Comparison:
    x = normal(*sized((64, 64, 56, 56), (2, 3, 9, 13)), dtype=f16)
    return against_torch(program("unfold_3x3", x=x), lambda x: F.unfold(x, 3, padding=1), x, tolerance=0)


def integral_image() -> Comparison:
    image = torch.randint(256, sized((16, 1080, 1920), (2, 37, 150)), dtype=torch.uint8)

    def formula(image: Tensor) -> Tensor:
        return image.cumsum(2, dtype=torch.int32).cumsum(1, dtype=torch.int32)

    return against_torch(program("integral_image", image=image), formula, image, tolerance=0)


def top_4_expert_gates() -> Comparison:
    logits = normal(*sized((65536, 128), (75, 60)), dtype=f32)

    def formula(logits: Tensor) -> list[Tensor]:
        values, experts = logits.topk(4)
        return [values.softmax(1), experts]

    def with_ties_in_order() -> list[Tensor]:
        values, experts = logits.sort(dim=1, descending=True, stable=True)
        return [values[:, :4].softmax(1), experts[:, :4]]

    launch = program("top_4_expert_gates", logits=logits)
    return against_torch(launch, formula, logits, tolerance=1e-5, expected=with_ties_in_order)


ROWS: Rows = {
    "masked_mean_pool": masked_mean_pool,
    "separable_blur_5x5": separable_blur_5x5,
    "frobenius_normalize": frobenius_normalize,
    "smooth_l1_loss": smooth_l1_loss,
    "factorization_machine": factorization_machine,
    "cast_transpose_fp8": cast_transpose_fp8,
    "adafactor": adafactor,
    "snake_activation": snake_activation,
    "nv12_to_planar_rgb": nv12_to_planar_rgb,
    "unfold_3x3": unfold_3x3,
    "integral_image": integral_image,
    "top_4_expert_gates": top_4_expert_gates,
}
