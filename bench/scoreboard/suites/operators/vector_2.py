"""The data and the peers of the programs in Vector2.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, f16, f32, normal, program, sized


def avg_pool_1d() -> Comparison:
    x = normal(*sized((32, 128, 8192), (2, 3, 1100)), dtype=f32)
    return against_torch(program("avg_pool_1d", x=x), lambda x: F.avg_pool1d(x, 8, 1, 4), x, tolerance=1e-5)


def depthwise_conv_3x3_nhwc() -> Comparison:
    n, h, w, c = sized((128, 56, 56, 144), (2, 7, 11, 72))
    x, weight, bias = normal(n, h, w, c, dtype=f16), normal(3, 3, c, dtype=f16, scale=0.5), normal(c, dtype=f16)
    filters = weight.permute(2, 0, 1)[:, None].contiguous(memory_format=torch.channels_last)

    def formula(x: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
        return F.relu6(F.conv2d(x.permute(0, 3, 1, 2), filters, bias, padding=1, groups=c)).permute(0, 2, 3, 1)

    launch = program("depthwise_conv_3x3_nhwc", x=x, weight=weight, bias=bias)
    return against_torch(launch, formula, x, filters, bias, tolerance=3e-3)


def batch_norm_training() -> Comparison:
    n, c, h, w = sized((64, 256, 56, 56), (3, 5, 7, 9))
    x, weight, bias = normal(n, c, h, w) + 0.5, normal(c, dtype=f32), normal(c, dtype=f32)

    def formula(x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return list(torch.native_batch_norm(x, weight, bias, None, None, True, 0.1, 1e-5))

    launch = program("batch_norm_training", x=x, weight=weight, bias=bias)
    return against_torch(launch, formula, x, weight, bias, tolerance=5e-3)


def log_softmax_over_channels() -> Comparison:
    x = normal(*sized((8, 19, 512, 512), (2, 19, 7, 13)), dtype=f32, scale=3)
    return against_torch(program("log_softmax_over_channels", x=x), lambda x: x.log_softmax(1), x, tolerance=1e-5)


def sigmoid_focal_loss() -> Comparison:
    anchors, classes = sized((4 * 120_087, 80), (301, 13))
    logits, targets = normal(anchors, classes, dtype=f32, scale=2), (torch.rand(anchors, classes) < 0.05).float()
    alpha = 0.25

    def formula(logits: Tensor, targets: Tensor) -> Tensor:
        p, entropy = logits.sigmoid(), F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        miss = 1 - (p * targets + (1 - p) * (1 - targets))
        return ((alpha * targets + (1 - alpha) * (1 - targets)) * entropy * miss**2).sum() / anchors

    launch = program("sigmoid_focal_loss", logits=logits, targets=targets, alpha=alpha)
    return against_torch(launch, formula, logits, targets, tolerance=1e-4)


def embedding_bag_mean() -> Comparison:
    words, width, bags, length = sized((1_000_000, 128, 16384, 40), (50, 36, 13, 7))
    table, indices = normal(words, width, dtype=f32), torch.randint(words, (bags, length))
    launch = program("embedding_bag_mean", table=table, indices=indices)
    return against_torch(launch, lambda indices, table: F.embedding_bag(indices, table), indices, table, tolerance=1e-5)


def dequantize_int4_groups() -> Comparison:
    n, groups = sized((28672, 64), (37, 3))
    packed = torch.randint(256, (n, groups * 64), dtype=torch.uint8)
    scales, zeros = normal(n, groups, dtype=f16, scale=0.02), torch.randint(16, (n, groups), dtype=torch.uint8)

    def formula(packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        q = torch.stack([packed & 15, packed >> 4], 2).view(n, groups, 128)
        return ((q.to(f16) - zeros[..., None]) * scales[..., None]).flatten(1)

    launch = program("dequantize_int4_groups", packed=packed, scales=scales, zeros=zeros)
    return against_torch(launch, formula, packed, scales, zeros, tolerance=1e-3)


def lion() -> Comparison:
    count = sized(4096 * 11008, 5003)
    p, average, g = normal(count, dtype=f32), normal(count, dtype=f32), normal(count)
    lr, beta1, beta2, decay = 1e-3, 0.9, 0.99, 0.1

    def formula(p: Tensor, average: Tensor, g: Tensor) -> list[Tensor]:
        sign = average.mul(beta1).add_(g, alpha=1 - beta1).sign_()
        return [p.mul_(1 - lr * decay).sub_(sign, alpha=lr), average.mul_(beta2).add_(g, alpha=1 - beta2)]

    state = {"p": p.clone(), "average": average.clone()}
    launch = program("lion", g=g, lr=lr, beta1=beta1, beta2=beta2, decay=decay, **state)
    return against_torch(launch, formula, p, average, g, tolerance=1e-5, outputs=list(state.values()))


def resize_bilinear() -> Comparison:
    shape, size = sized(((8, 21, 129, 129), (513, 513)), ((2, 3, 7, 40), (19, 141)))
    x = normal(*shape, dtype=f32)
    launch = program("resize_bilinear", x=x, out=torch.empty(*shape[:2], *size))
    return against_torch(launch, lambda x: F.interpolate(x, size, mode="bilinear"), x, tolerance=1e-4)


def shifted_window_partition() -> Comparison:
    b, h, w, c = sized((128, 56, 56, 128), (2, 14, 21, 20))
    x = normal(b, h, w, c)

    def formula(x: Tensor) -> Tensor:
        return x.roll((-3, -3), (1, 2)).view(b, h // 7, 7, w // 7, 7, c).transpose(2, 3).reshape(-1, 7, 7, c)

    return against_torch(program("shifted_window_partition", x=x), formula, x, tolerance=0)


def masked_cumsum() -> Comparison:
    shape = sized((2048, 16384), (5, 700))
    x, mask = normal(*shape, dtype=f32), torch.rand(shape) < 0.5
    launch = program("masked_cumsum", x=x, mask=mask)
    return against_torch(launch, lambda x, mask: torch.where(mask, x, 0).cumsum(1), x, mask, tolerance=1e-4)


def best_class_and_score() -> Comparison:
    logits = normal(*sized((128 * 8400, 80), (150, 21)), dtype=f16)

    def formula(logits: Tensor) -> list[Tensor]:
        best, classes = logits.max(1)
        return [best.sigmoid(), classes]

    return against_torch(program("best_class_and_score", logits=logits), formula, logits, tolerance=1e-3)


ROWS: Rows = {
    "avg_pool_1d": avg_pool_1d,
    "depthwise_conv_3x3_nhwc": depthwise_conv_3x3_nhwc,
    "batch_norm_training": batch_norm_training,
    "log_softmax_over_channels": log_softmax_over_channels,
    "sigmoid_focal_loss": sigmoid_focal_loss,
    "embedding_bag_mean": embedding_bag_mean,
    "dequantize_int4_groups": dequantize_int4_groups,
    "lion": lion,
    "resize_bilinear": resize_bilinear,
    "shifted_window_partition": shifted_window_partition,
    "masked_cumsum": masked_cumsum,
    "best_class_and_score": best_class_and_score,
}
