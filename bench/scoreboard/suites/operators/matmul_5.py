"""The data and the peers of the programs in Matmul5.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..comparison import Comparison, Rows, against_torch, f16, normal, on_gpu, program, sized


def token_mixing_mlp() -> Comparison:
    batch, tokens, channels, hidden = sized((64, 256, 1280, 640), (2, 49, 72, 150))
    x = normal(batch, tokens, channels)
    w1, b1 = normal(hidden, tokens, scale=tokens**-0.5), normal(hidden, 1)
    w2, b2 = normal(tokens, hidden, scale=hidden**-0.5), normal(tokens, 1)

    def formula(x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
        h = F.gelu(torch.bmm(w1.expand(batch, -1, -1), x) + b1, approximate="tanh")
        return torch.bmm(w2.expand(batch, -1, -1), h) + b2 + x

    return against_torch(program("token_mixing_mlp", x=x, w1=w1, b1=b1, w2=w2, b2=b2), formula, x, w1, b1, w2, b2)


def latent_query_projection() -> Comparison:
    rows, width, rank, outputs = sized((4096, 2560, 768, 7680), (150, 72, 40, 200))
    x, gain = normal(rows, width), normal(rank)
    down, up = normal(rank, width, scale=0.05), normal(outputs, rank, scale=rank**-0.5)

    def formula(x: Tensor, down: Tensor, gain: Tensor, up: Tensor) -> Tensor:
        return F.linear(F.rms_norm(F.linear(x, down), (rank,), gain, 1e-6), up)

    launch = program("latent_query_projection", x=x, down=down, gain=gain, up=up)
    return against_torch(launch, formula, x, down, gain, up)


def classifier_softmax() -> Comparison:
    rows, width, classes = sized((32768, 2048, 1000), (150, 72, 100))
    x, w, bias = normal(rows, width), normal(classes, width, scale=width**-0.5), normal(classes, scale=0.5)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.linear(x, w, bias).softmax(1)

    def in_f32() -> Tensor:
        return formula(x.float(), w.float(), bias.float())

    return against_torch(program("classifier_softmax", x=x, w=w, bias=bias), formula, x, w, bias, expected=in_f32)


def point_features_max_pool() -> Comparison:
    batch, points, width, features = sized((64, 2048, 128, 1024), (2, 150, 24, 140))
    x, w = normal(batch, points, width, dtype=f16), normal(features, width, dtype=f16, scale=width**-0.5)
    scale, shift = normal(features, dtype=f16), normal(features, dtype=f16)

    def formula(x: Tensor, w: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return torch.addcmul(shift, F.linear(x, w), scale).amax(1).relu()

    launch = program("point_features_max_pool", x=x, w=w, scale=scale, shift=shift)
    return against_torch(launch, formula, x, w, scale, shift, tolerance=2e-3)


def modulated_norm_linear() -> Comparison:
    batch, tokens, width, outputs = sized((16, 1024, 1152, 3456), (2, 75, 72, 140))
    x, w, bias = normal(batch, tokens, width) + 0.5, normal(outputs, width, scale=width**-0.5), normal(outputs)
    scale, shift = normal(batch, 1, width, scale=0.5), normal(batch, 1, width, scale=0.5)

    def formula(x: Tensor, scale: Tensor, shift: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.linear(torch.addcmul(shift, F.layer_norm(x, (width,), eps=1e-6), 1 + scale), w, bias)

    launch = program("modulated_norm_linear", x=x, scale=scale, shift=shift, w=w, bias=bias)
    return against_torch(launch, formula, x, scale, shift, w, bias)


def differential_attention() -> Comparison:
    batch, heads, length, width = sized((2, 12, 4096, 64), (1, 2, 150, 16))
    q, k = normal(batch, heads, 2, length, width), normal(batch, heads, 2, length, width)
    v, balance = normal(batch, heads, length, 2 * width), 0.5

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        first, second = (F.scaled_dot_product_attention(q[:, :, i], k[:, :, i], v, is_causal=True) for i in range(2))
        return first.sub(second, alpha=balance)

    return against_torch(program("differential_attention", q=q, k=k, v=v, balance=balance), formula, q, k, v)


def prefix_multi_query_attention() -> Comparison:
    batch, heads, length, width = sized((8, 8, 1536, 256), (2, 2, 200, 32))
    q, k, v = normal(batch, heads, length, width), normal(batch, 1, length, width), normal(batch, 1, length, width)
    prefixes = torch.randint(length * 2 // 3, length * 3 // 4, (batch,), dtype=torch.int32)

    def visible(b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key < prefixes[b]) | (key <= query)

    blocks = create_block_mask(visible, batch, None, length, length, device=q.device)
    attend = torch.compile(flex_attention, dynamic=False) if on_gpu() else flex_attention

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(q, k, v, block_mask=blocks, enable_gqa=True)

    return against_torch(program("prefix_multi_query_attention", q=q, k=k, v=v, prefixes=prefixes), formula, q, k, v)


def submanifold_sparse_conv() -> Comparison:
    voxels, channels, filters = sized((60000, 128, 128), (150, 24, 40))
    features, w = normal(voxels, channels, dtype=f16), normal(27, channels, filters, dtype=f16, scale=0.03)
    nearby = (torch.arange(voxels)[:, None] + torch.randint(-2000, 2000, (voxels, 27))) % voxels
    neighbours = torch.where(torch.rand(voxels, 27) < 0.5, nearby, -1).int()

    def formula(features: Tensor, neighbours: Tensor, w: Tensor) -> Tensor:
        rows = torch.where(neighbours[..., None] >= 0, F.embedding(neighbours.clamp_min(0), features), 0)
        return rows.flatten(1) @ w.flatten(0, 1)

    launch = program("submanifold_sparse_conv", features=features, neighbours=neighbours, w=w)
    return against_torch(launch, formula, features, neighbours, w, tolerance=2e-3)


def kronecker_transform() -> Comparison:
    tokens, a, b = sized((8192, 112, 128), (5, 28, 40))
    x, left, right = normal(tokens, a, b), normal(a, a, scale=a**-0.5), normal(b, b, scale=b**-0.5)

    def formula(x: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return torch.bmm(left.expand(tokens, -1, -1), x @ right)

    return against_torch(program("kronecker_transform", x=x, left=left, right=right), formula, x, left, right)


def lora_factor_grads() -> Comparison:
    rows, width, outputs, rank = sized((16384, 4096, 4096, 128), (150, 72, 140, 24))
    x, grad = normal(rows, width), normal(rows, outputs)
    a, b = normal(rank, width, scale=width**-0.5), normal(outputs, rank, scale=outputs**-0.5)

    def formula(x: Tensor, grad: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [(grad @ b).T @ x, grad.T @ F.linear(x, a)]

    return against_torch(program("lora_factor_grads", x=x, grad=grad, a=a, b=b), formula, x, grad, a, b)


def int8_linear_with_outliers() -> Comparison:
    rows, width, outputs, outliers = sized((4096, 5120, 5120, 64), (150, 200, 136, 12))
    x, w = (torch.randint(-127, 128, (count, width), dtype=torch.int8) for count in (rows, outputs))
    x_scale, w_scale = (torch.rand(rows, 1) + 0.5) / 73, (torch.rand(outputs) + 0.5) / (73 * width**0.5)
    x_outliers = normal(rows, outliers, dtype=f16, scale=8)
    w_outliers = normal(outputs, outliers, dtype=f16, scale=0.02)

    def formula(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, x_wide: Tensor, w_wide: Tensor) -> Tensor:
        return (torch._int_mm(x, w.T) * x_scale * w_scale + F.linear(x_wide, w_wide)).half()

    tensors = dict(x=x, w=w, x_scale=x_scale, w_scale=w_scale, x_outliers=x_outliers, w_outliers=w_outliers)
    return against_torch(program("int8_linear_with_outliers", **tensors), formula, *tensors.values(), tolerance=2e-3)


def conv_transpose_4x4() -> Comparison:
    n, height, width, channels, filters = sized((128, 32, 32, 256, 128), (2, 5, 9, 24, 40))
    x, w = normal(n, height, width, channels), normal(channels, 4, 4, filters, scale=(4 * channels) ** -0.5)

    def formula(x: Tensor, w: Tensor) -> Tensor:
        return F.conv_transpose2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), stride=2, padding=1).permute(0, 2, 3, 1)

    return against_torch(program("conv_transpose_4x4", x=x, w=w), formula, x, w)


ROWS: Rows = {
    "token_mixing_mlp": token_mixing_mlp,
    "latent_query_projection": latent_query_projection,
    "classifier_softmax": classifier_softmax,
    "point_features_max_pool": point_features_max_pool,
    "modulated_norm_linear": modulated_norm_linear,
    "differential_attention": differential_attention,
    "prefix_multi_query_attention": prefix_multi_query_attention,
    "submanifold_sparse_conv": submanifold_sparse_conv,
    "kronecker_transform": kronecker_transform,
    "lora_factor_grads": lora_factor_grads,
    "int8_linear_with_outliers": int8_linear_with_outliers,
    "conv_transpose_4x4": conv_transpose_4x4,
}
