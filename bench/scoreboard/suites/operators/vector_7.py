"""The data and the peers of the programs in Vector7.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, f16, f32, normal, program, sized


def adaptive_avg_pool_6x6() -> Comparison:
    x = normal(*sized((8, 2048, 60, 60), (2, 19, 13, 20)))
    return against_torch(program("adaptive_avg_pool_6x6", x=x), lambda x: F.adaptive_avg_pool2d(x, 6), x)


def lattice_boltzmann_step() -> Comparison:
    h, w = sized((2048, 2048), (19, 150))
    f, omega = torch.rand(9, h, w) * 0.1 + 0.05, 1.2
    moves, weights = [(i // 3 - 1, i % 3 - 1) for i in range(9)], (1 / 6, 2 / 3, 1 / 6)

    def formula(f: Tensor) -> Tensor:
        arrived = [F.pad(f[i], (dx, -dx, dy, -dy)) for i, (dy, dx) in enumerate(moves)]
        density = sum(arrived[1:], arrived[0])
        u_y = (arrived[6] + arrived[7] + arrived[8] - arrived[0] - arrived[1] - arrived[2]) / density
        u_x = (arrived[2] + arrived[5] + arrived[8] - arrived[0] - arrived[3] - arrived[6]) / density
        base = 1 - 1.5 * (u_y * u_y + u_x * u_x)
        relaxed = []
        for population, (dy, dx) in zip(arrived, moves, strict=True):
            along = dy * u_y + dx * u_x
            equilibrium = weights[dy + 1] * weights[dx + 1] * density * (base + 3 * along + 4.5 * along * along)
            relaxed.append(population + omega * (equilibrium - population))
        return torch.stack(relaxed)

    return against_torch(program("lattice_boltzmann_step", f=f, omega=omega), formula, f, tolerance=1e-5)


def utterance_mean_variance_norm() -> Comparison:
    batch, length, features = sized((128, 3000, 80), (3, 75, 23))
    x = normal(batch, length, features, dtype=f32, scale=2) - 3
    lengths = torch.randint(length * 3 // 4, length + 1, (batch,), dtype=torch.int32)

    def formula(x: Tensor, lengths: Tensor) -> Tensor:
        count = lengths[:, None, None]
        present = torch.arange(length, device=x.device)[:, None] < count
        centred = torch.where(present, x - torch.where(present, x, 0).sum(1, keepdim=True) / count, 0)
        return centred * (centred.square().sum(1, keepdim=True) / count + 1e-5).rsqrt()

    launch = program("utterance_mean_variance_norm", x=x, lengths=lengths)
    return against_torch(launch, formula, x, lengths, tolerance=1e-4)


def generalized_iou_loss() -> Comparison:
    def boxes() -> Tensor:
        corner = torch.rand(sized(32 * 120_087, 1003), 2)
        return torch.cat([corner, corner + torch.rand_like(corner) + 0.05], 1)

    def formula(predicted: Tensor, target: Tensor) -> Tensor:
        (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = predicted.unbind(1), target.unbind(1)
        overlap = (ax1.minimum(bx1) - ax0.maximum(bx0)).relu() * (ay1.minimum(by1) - ay0.maximum(by0)).relu()
        either = (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - overlap
        hull = (ax1.maximum(bx1) - ax0.minimum(bx0)) * (ay1.maximum(by1) - ay0.minimum(by0))
        return 1 - overlap / (either + 1e-7) + (hull - either) / (hull + 1e-7)

    predicted, target = boxes(), boxes()
    launch = program("generalized_iou_loss", predicted=predicted, target=target)
    return against_torch(launch, formula, predicted, target, tolerance=1e-5)


def hash_grid_encoding() -> Comparison:
    count, levels, entries = sized((262144, 16, 1 << 19), (301, 5, 1 << 8))
    points, tables = torch.rand(count, 3), normal(levels, entries, 2, dtype=f16)
    resolutions = (16 * 1.38 ** torch.arange(levels)).floor()

    def formula(points: Tensor, resolutions: Tensor, tables: Tensor) -> Tensor:
        at = points[:, :, None] * resolutions
        cell, fraction = at.floor().int(), at - at.floor()
        level = torch.arange(levels, device=points.device)
        terms = []
        for corner in range(8):
            far = [corner >> axis & 1 for axis in range(3)]
            x, y, z = (cell[:, axis] + far[axis] for axis in range(3))
            u, v, w = (fraction[:, axis] if far[axis] else 1 - fraction[:, axis] for axis in range(3))
            entry = (x ^ (y * 19349663) ^ (z * 83492791)) & (entries - 1)
            terms.append(tables[level, entry] * (u * v * w)[..., None])
        return sum(terms[1:], terms[0]).half()

    launch = program("hash_grid_encoding", points=points, resolutions=resolutions, tables=tables)
    return against_torch(launch, formula, points, resolutions, tables, tolerance=2e-3)


def pack_sign_bits() -> Comparison:
    x = normal(*sized((14336, 4096), (37, 200)), dtype=f32)

    def formula(x: Tensor) -> list[Tensor]:
        shifts = torch.arange(8, dtype=torch.uint8, device=x.device)
        bits = ((x > 0).to(torch.uint8).unflatten(1, (-1, 8)) << shifts).sum(2, dtype=torch.uint8)
        return [bits, x.abs().mean(1, keepdim=True)]

    return against_torch(program("pack_sign_bits", x=x), formula, x, tolerance=1e-5)


def ftrl_proximal() -> Comparison:
    size = sized(33_762_577, 5003)
    p, linear, g = (normal(size, dtype=f32) for _ in range(3))
    squares = torch.rand(size) + 0.1
    lr, l1, l2 = 0.5, 0.3, 0.01

    def formula(p: Tensor, linear: Tensor, squares: Tensor, g: Tensor) -> list[Tensor]:
        old_root = squares.sqrt()
        root = squares.addcmul_(g, g).sqrt()
        linear.add_(g - (root - old_root) / lr * p)
        return [p.copy_((linear.clamp(-l1, l1) - linear) / (root / lr + 2 * l2)), linear, squares]

    state = {"p": p.clone(), "linear": linear.clone(), "squares": squares.clone()}
    launch = program("ftrl_proximal", g=g, lr=lr, l1=l1, l2=l2, **state)
    return against_torch(launch, formula, p, linear, squares, g, tolerance=1e-5, outputs=list(state.values()))


def glu_over_channels_backward() -> Comparison:
    batch, channels, length = sized((64, 1024, 750), (3, 11, 75))
    grad, x = normal(batch, channels, length), normal(batch, 2 * channels, length)
    launch = program("glu_over_channels_backward", grad=grad, x=x)
    return against_torch(launch, lambda grad, x: torch.ops.aten.glu_backward(grad, x, 1), grad, x)


def convex_upsample_flow() -> Comparison:
    n, h, w = sized((12, 55, 128), (2, 5, 37))
    flow, logits = normal(n, 2, h, w, dtype=f32), normal(n, 9, 8, 8, h, w, dtype=f32)

    def formula(flow: Tensor, logits: Tensor) -> Tensor:
        neighbours = F.unfold(8 * flow, 3, padding=1).view(n, 2, 9, 1, 1, h, w)
        fine = (logits.softmax(1)[:, None] * neighbours).sum(2)
        return fine.permute(0, 1, 4, 2, 5, 3).reshape(n, 2, 8 * h, 8 * w)

    launch = program("convex_upsample_flow", flow=flow, logits=logits)
    return against_torch(launch, formula, flow, logits, tolerance=1e-4)


def crop_images_to_planar() -> Comparison:
    n, side, crop = sized((512, 256, 224), (3, 29, 21))
    images = torch.randint(256, (n, side, side, 3), dtype=torch.uint8)
    corners, out = torch.randint(side - crop + 1, (n, 2)), torch.empty(n, 3, crop, crop, dtype=f16)
    mean, gain = torch.tensor([123.7, 116.3, 103.5]), 1 / torch.tensor([58.4, 57.1, 57.4])

    def formula(images: Tensor, corners: Tensor, mean: Tensor, gain: Tensor) -> Tensor:
        image, steps = torch.arange(n, device=images.device), torch.arange(crop, device=images.device)
        rows, columns = corners[:, :1] + steps, corners[:, 1:] + steps
        pixels = images[image[:, None, None], rows[:, :, None], columns[:, None, :]]
        return ((pixels - mean) * gain).half().permute(0, 3, 1, 2).contiguous()

    launch = program("crop_images_to_planar", images=images, corners=corners, mean=mean, gain=gain, out=out)
    return against_torch(launch, formula, images, corners, mean, gain, tolerance=1e-3, outputs=[out])


def maximum_drawdown() -> Comparison:
    prices = normal(*sized((16384, 2520), (7, 700)), dtype=f32, scale=0.01).cumsum(1).exp()

    def formula(prices: Tensor) -> Tensor:
        return (1 - prices / prices.cummax(1).values).amax(1)

    return against_torch(program("maximum_drawdown", prices=prices), formula, prices, tolerance=1e-5)


def subpixel_disparity() -> Comparison:
    n, depth, h, w = sized((2, 128, 375, 1242), (2, 21, 5, 150))
    cost = normal(n, depth, h, w, dtype=f32)

    def formula(cost: Tensor) -> Tensor:
        least, best = cost.min(1, keepdim=True)
        before, after = cost.gather(1, (best - 1).clamp_min(0)), cost.gather(1, (best + 1).clamp_max(depth - 1))
        return (best + 0.5 * (before - after) / (before + after - 2 * least).clamp_min(1e-6)).squeeze(1)

    return against_torch(program("subpixel_disparity", cost=cost), formula, cost, tolerance=1e-5)


ROWS: Rows = {
    "adaptive_avg_pool_6x6": adaptive_avg_pool_6x6,
    "lattice_boltzmann_step": lattice_boltzmann_step,
    "utterance_mean_variance_norm": utterance_mean_variance_norm,
    "generalized_iou_loss": generalized_iou_loss,
    "hash_grid_encoding": hash_grid_encoding,
    "pack_sign_bits": pack_sign_bits,
    "ftrl_proximal": ftrl_proximal,
    "glu_over_channels_backward": glu_over_channels_backward,
    "convex_upsample_flow": convex_upsample_flow,
    "crop_images_to_planar": crop_images_to_planar,
    "maximum_drawdown": maximum_drawdown,
    "subpixel_disparity": subpixel_disparity,
}
