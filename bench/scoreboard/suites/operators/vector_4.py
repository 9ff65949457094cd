"""The data and the peers of the programs in Vector4.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, normal, program, sized


def max_pool_3d() -> Comparison:
    x = normal(*sized((2, 32, 128, 128, 128), (2, 3, 5, 19, 22)), dtype=f16)
    return against_torch(program("max_pool_3d", x=x), lambda x: F.max_pool3d(x, 2), x, tolerance=0)


def sobel_magnitude() -> Comparison:
    images = torch.rand(sized((16, 1080, 1920), (2, 19, 141)))

    def formula(images: Tensor) -> Tensor:
        padded = F.pad(images, (1, 1, 1, 1))
        dx, dy = padded[:, :, 2:] - padded[:, :, :-2], padded[:, 2:] - padded[:, :-2]
        across, down = dx[:, :-2] + 2 * dx[:, 1:-1] + dx[:, 2:], dy[..., :-2] + 2 * dy[..., 1:-1] + dy[..., 2:]
        return (across * across + down * down).sqrt()

    return against_torch(program("sobel_magnitude", images=images), formula, images, tolerance=1e-5)


def global_response_norm() -> Comparison:
    n, pixels, c = sized((128, 28 * 28, 768), (3, 5 * 7, 70))
    x, gamma, beta = normal(n, pixels, c), normal(c), normal(c)

    def formula(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        norms = torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=f32)
        return (gamma * (x * (norms / (norms.mean(2, keepdim=True) + 1e-6))) + beta + x).to(bf16)

    launch = program("global_response_norm", x=x, gamma=gamma, beta=beta)
    return against_torch(launch, formula, x, gamma, beta, tolerance=3e-3)


def batch_norm_backward_nhwc() -> Comparison:
    pixels, c = sized((128 * 28 * 28, 512), (3 * 5 * 7, 70))
    x, dy, weight = normal(pixels, c) + 0.5, normal(pixels, c), normal(c, dtype=f32)
    variance, mean = torch.var_mean(x.float(), 0, correction=0)
    rstd = (variance + 1e-5).rsqrt()

    def formula(x: Tensor, dy: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor) -> list[Tensor]:
        backward = torch.ops.aten.native_batch_norm_backward
        return list(backward(dy, x, weight, None, None, mean, rstd, True, 1e-5, [True, True, True]))

    launch = program("batch_norm_backward_nhwc", x=x, dy=dy, weight=weight, mean=mean, rstd=rstd)
    return against_torch(launch, formula, x, dy, weight, mean, rstd, tolerance=5e-3)


def dice_loss() -> Comparison:
    shape = sized((96, 1024 * 1024), (5, 37 * 41))
    logits, masks = normal(*shape, scale=3), torch.rand(shape) < 0.3

    def formula(logits: Tensor, masks: Tensor) -> Tensor:
        p = logits.float().sigmoid()
        return 1 - (2 * (p * masks).sum(1) + 1) / ((p + masks).sum(1) + 1)

    return against_torch(program("dice_loss", logits=logits, masks=masks), formula, logits, masks, tolerance=1e-4)


def append_to_kv_cache() -> Comparison:
    tokens, heads, width, pages, page = sized((32768, 8, 128, 4096, 16), (21, 3, 40, 5, 16))
    k, v, slots = normal(tokens, heads, width), normal(tokens, heads, width), torch.randperm(pages * page)[:tokens]
    k_cache, v_cache = normal(pages, heads, page, width), normal(pages, heads, page, width)

    def formula(k: Tensor, v: Tensor, slots: Tensor, k_cache: Tensor, v_cache: Tensor) -> list[Tensor]:
        which, row = slots // page, slots % page
        k_cache[which, :, row] = k
        v_cache[which, :, row] = v
        return [k_cache, v_cache]

    caches = {"k_cache": k_cache.clone(), "v_cache": v_cache.clone()}
    launch = program("append_to_kv_cache", k=k, v=v, slots=slots, **caches)
    return against_torch(launch, formula, k, v, slots, k_cache, v_cache, tolerance=0, outputs=list(caches.values()))


def dequantize_codebook_4bit() -> Comparison:
    blocks = sized(8192 * 22016 // 64, 75)
    packed, absmax = torch.randint(256, (blocks, 32), dtype=torch.uint8), torch.rand(blocks, 1) + 0.1
    quantiles = torch.linspace(-0.94, 0.94, 16).erfinv()
    codebook = quantiles / quantiles.max()

    def formula(packed: Tensor, absmax: Tensor, codebook: Tensor) -> Tensor:
        codes = torch.stack([packed & 15, packed >> 4], 2).flatten(1)
        return (codebook[codes.int()] * absmax).to(bf16)

    launch = program("dequantize_codebook_4bit", packed=packed, absmax=absmax, codebook=codebook)
    return against_torch(launch, formula, packed, absmax, codebook, tolerance=1e-3)


def lars() -> Comparison:
    p, velocity, g = (normal(sized(8192 * 4096, 5003), dtype=f32) for _ in range(3))
    lr, momentum, decay, trust = 0.2, 0.9, 1e-2, 0.02

    def formula(p: Tensor, velocity: Tensor, g: Tensor) -> list[Tensor]:
        update = g.add(p, alpha=decay)
        ratio = trust * torch.linalg.vector_norm(p) / torch.linalg.vector_norm(update)
        velocity.mul_(momentum).addcmul_(update, ratio)
        return [p.sub_(velocity, alpha=lr), velocity]

    state = {"p": p.clone(), "velocity": velocity.clone()}
    launch = program("lars", g=g, lr=lr, momentum=momentum, decay=decay, trust=trust, **state)
    return against_torch(launch, formula, p, velocity, g, tolerance=1e-5, outputs=list(state.values()))


def decimate_1d() -> Comparison:
    batch, channels, length = sized((16, 192, 16384), (2, 5, 614))
    x, taps = normal(batch, channels, length, dtype=f32), torch.tensor([1, 5, 10, 10, 5, 1]) / 32

    def formula(x: Tensor, filters: Tensor) -> Tensor:
        return F.conv1d(x, filters, stride=2, padding=2, groups=channels)

    launch = program("decimate_1d", x=x, filter=taps)
    return against_torch(launch, formula, x, taps.repeat(channels, 1, 1), tolerance=1e-3)


def split_qkv_heads() -> Comparison:
    batch, length, heads, width = sized((128, 197, 16, 64), (2, 13, 5, 24))
    qkv, bias = normal(batch, length, 3, heads, width, dtype=f16), normal(3, heads, width, dtype=f16)

    def formula(qkv: Tensor, bias: Tensor) -> Tensor:
        return (qkv + bias).permute(2, 0, 3, 1, 4).contiguous()

    return against_torch(program("split_qkv_heads", qkv=qkv, bias=bias), formula, qkv, bias, tolerance=1e-3)


def ray_weights() -> Comparison:
    shape = sized((160_000, 192), (37, 75))
    density, steps = normal(*shape, dtype=f32, scale=4).relu(), torch.rand(shape) * 0.05

    def formula(density: Tensor, steps: Tensor) -> Tensor:
        depth = density * steps
        return (1 - (-depth).exp()) * (depth - depth.cumsum(1)).exp()

    return against_torch(program("ray_weights", density=density, steps=steps), formula, density, steps, tolerance=1e-4)


def best_iou_match() -> Comparison:
    iou, threshold = torch.rand(sized((16, 40, 120_087), (2, 40, 301))) ** 32, 0.5

    def formula(iou: Tensor) -> list[Tensor]:
        overlaps, boxes = iou.max(1)
        return [overlaps, torch.where(overlaps >= threshold, boxes, -1)]

    return against_torch(program("best_iou_match", iou=iou, threshold=threshold), formula, iou, tolerance=0)


ROWS: Rows = {
    "max_pool_3d": max_pool_3d,
    "sobel_magnitude": sobel_magnitude,
    "global_response_norm": global_response_norm,
    "batch_norm_backward_nhwc": batch_norm_backward_nhwc,
    "dice_loss": dice_loss,
    "append_to_kv_cache": append_to_kv_cache,
    "dequantize_codebook_4bit": dequantize_codebook_4bit,
    "lars": lars,
    "decimate_1d": decimate_1d,
    "split_qkv_heads": split_qkv_heads,
    "ray_weights": ray_weights,
    "best_iou_match": best_iou_match,
}
