"""The data and the peers of the first dozen tensor-core programs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..comparison import Comparison, Rows, against_torch, bf16, compiled, normal, program, sized


def lora_linear() -> Comparison:
    m, n, k, rank = sized((4096, 4096, 4096, 16), (130, 136, 200, 16))
    x, w = normal(m, k), normal(n, k, scale=k**-0.5)
    down, up = normal(rank, k, scale=k**-0.5), normal(n, rank, scale=0.1)

    def formula(x: Tensor, w: Tensor, down: Tensor, up: Tensor) -> Tensor:
        return F.linear(x, w).addmm_(F.linear(x, down), up.T, alpha=2.0)

    return against_torch(program("lora_linear", x=x, w=w, down=down, up=up, alpha=2.0), formula, x, w, down, up)


def swiglu_mlp() -> Comparison:
    """At full size, a layer of Llama 3.2 1B."""
    tokens, width, hidden = sized((4096, 2048, 8192), (130, 72, 200))
    x, w_down = normal(tokens, width), normal(width, hidden, scale=hidden**-0.5)
    w_gate, w_up = (normal(hidden, width, scale=width**-0.5) for _ in range(2))

    def formula(x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
        return F.linear(F.silu(F.linear(x, w_gate)) * F.linear(x, w_up), w_down)

    launch = program("swiglu_mlp", x=x, w_gate=w_gate, w_up=w_up, w_down=w_down)
    return against_torch(launch, formula, x, w_gate, w_up, w_down)


def linear_cross_entropy() -> Comparison:
    """At full size, the head of TinyLlama."""
    tokens, width, vocabulary = sized((4096, 2048, 32000), (70, 72, 600))
    x, w = normal(tokens, width), normal(vocabulary, width, scale=2 * width**-0.5)
    target = torch.randint(vocabulary, (tokens,))

    def formula(x: Tensor, w: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(F.linear(x, w).float(), target, reduction="none")

    launch = program("linear_cross_entropy", x=x, w=w, target=target)
    return against_torch(launch, formula, x, w, target, tolerance=2e-3)


def kmeans_assign() -> Comparison:
    """The points lie in clusters, so that rounding cannot change which centroid is nearest."""
    count, clusters, width = sized((262144, 1024, 128), (300, 70, 128))
    centroids = normal(clusters, width)
    points = centroids[torch.randint(clusters, (count,))] + normal(count, width, scale=0.5)

    def formula(points: Tensor, centroids: Tensor) -> Tensor:
        norms = centroids.float().square().sum(1).to(bf16)
        return torch.addmm(norms, points, centroids.T, alpha=-2).argmin(1)

    launch = program("kmeans_assign", points=points, centroids=centroids)
    return against_torch(launch, formula, points, centroids, tolerance=1e-6)


def rms_norm_linear() -> Comparison:
    m, n, k = sized((4096, 6144, 4096), (130, 264, 200))
    x, gamma, w = normal(m, k, scale=3), normal(k), normal(n, k, scale=k**-0.5)

    def formula(x: Tensor, gamma: Tensor, w: Tensor) -> Tensor:
        return F.linear(F.rms_norm(x, (k,), gamma, 1e-6), w)

    return against_torch(program("rms_norm_linear", x=x, gamma=gamma, w=w), formula, x, gamma, w)


def alibi_attention() -> Comparison:
    """At full size, a layer of MPT-7B."""
    batch, heads, length = sized((4, 32, 2048), (1, 2, 200))
    q, k, v = (normal(batch, heads, length, 128) for _ in range(3))
    slopes = torch.exp2(-8 * torch.arange(1, heads + 1) / heads)

    def sees(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return query >= key

    def biased(score: Tensor, _batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return score + slopes[head] * (key - query)

    mask = create_block_mask(sees, None, None, length, length, device=q.device)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return flex_attention(q, k, v, score_mod=biased, block_mask=mask)

    def expected() -> Tensor:
        ahead = torch.arange(length) - torch.arange(length)[:, None]
        bias = (slopes[:, None, None] * ahead).masked_fill(ahead > 0, -math.inf)
        return (q.float() @ k.float().mT / 128**0.5 + bias).softmax(-1) @ v.float()

    launch = program("alibi_attention", q=q, k=k, v=v, slopes=slopes)
    return Comparison(launch, expected, {"FlexAttention": compiled(formula, q, k, v)})


def gqa_decode() -> Comparison:
    """At full size, a layer of Llama 3 8B."""
    batch, key_heads, group, length = sized((32, 8, 4, 4096), (2, 2, 4, 200))
    q = normal(batch, key_heads, group, 128)
    k, v = (normal(batch, key_heads, length, 128) for _ in range(2))

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q.view(batch, -1, 1, 128), k, v, enable_gqa=True)

    comparison = against_torch(program("gqa_decode", q=q, k=k, v=v), formula, q, k, v)
    comparison.peers["groups as queries"] = lambda: F.scaled_dot_product_attention(q, k, v)
    return comparison


def nf4_linear() -> Comparison:
    m, n, k = sized((512, 11008, 4096), (70, 136, 192))
    x, codes = normal(m, k), torch.randint(256, (n, k // 2), dtype=torch.uint8)
    absmax = (torch.rand(n, k // 64) + 0.5) * k**-0.5
    quantiles = torch.cat([torch.linspace(0.0323, 0.5, 8), torch.linspace(0.5, 0.9677, 9)[1:]])
    levels = (2 * quantiles - 1).erfinv()
    levels = levels / levels.max()

    def formula(x: Tensor, codes: Tensor, absmax: Tensor, levels: Tensor) -> Tensor:
        nibbles = torch.stack([codes & 15, codes >> 4], -1).view(n, -1, 64)
        return F.linear(x, (levels[nibbles.int()] * absmax[..., None]).to(bf16).view(n, k))

    launch = program("nf4_linear", x=x, codes=codes, absmax=absmax, levels=levels)
    return against_torch(launch, formula, x, codes, absmax, levels)


def lower_triangular_product() -> Comparison:
    n = sized(4096, 264)
    a, b = normal(n, n).tril(), normal(n, n, scale=n**-0.5).tril()

    def formula(a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    return against_torch(program("lower_triangular_product", a=a, b=b), formula, a, b, tolerance=5e-3)


def linear_weight_grad() -> Comparison:
    """At full size, the first layer of GPT-2's MLP."""
    tokens, n, k = sized((16384, 3072, 768), (300, 136, 72))
    x, grad_y = normal(tokens, k), normal(tokens, n, scale=tokens**-0.5)

    def formula(x: Tensor, grad_y: Tensor) -> tuple[Tensor, Tensor]:
        return grad_y.T @ x, grad_y.sum(0)

    return against_torch(program("linear_weight_grad", x=x, grad_y=grad_y), formula, x, grad_y)


def int8_linear() -> Comparison:
    m, n, k = sized((4096, 4096, 4096), (130, 136, 208))
    x, w = (torch.randint(-127, 128, (rows, k), dtype=torch.int8) for rows in (m, n))
    x_scale, w_scale, bias = (torch.rand(m, 1) + 0.5) / 73, (torch.rand(n) + 0.5) / 73 * k**-0.5, normal(n)

    def formula(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, bias: Tensor) -> Tensor:
        return (torch._int_mm(x, w.T) * x_scale * w_scale + bias).to(bf16)

    launch = program("int8_linear", x=x, w=w, x_scale=x_scale, w_scale=w_scale, bias=bias)
    return against_torch(launch, formula, x, w, x_scale, w_scale, bias, tolerance=5e-3)


def dilated_conv1d() -> Comparison:
    """At full size, a layer of HiFi-GAN, with its channels last."""
    batch, length, channels, filters = sized((16, 8192, 256, 256), (2, 150, 40, 48))
    taps, dilation = 7, 3
    x, bias = normal(batch, length, channels), normal(filters)
    w = normal(filters, taps, channels, scale=(taps * channels) ** -0.5)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        images, kernels = x[:, None].permute(0, 3, 1, 2), w[:, None].permute(0, 3, 1, 2)
        y = F.conv2d(images, kernels, bias, padding=(0, taps // 2 * dilation), dilation=(1, dilation))
        return F.leaky_relu(y, 0.1).permute(0, 2, 3, 1)

    return against_torch(program("dilated_conv1d", x=x, w=w, bias=bias, dilation=dilation), formula, x, w, bias)


ROWS: Rows = {
    "lora_linear": lora_linear,
    "swiglu_mlp": swiglu_mlp,
    "linear_cross_entropy": linear_cross_entropy,
    "kmeans_assign": kmeans_assign,
    "rms_norm_linear": rms_norm_linear,
    "alibi_attention": alibi_attention,
    "gqa_decode": gqa_decode,
    "nf4_linear": nf4_linear,
    "lower_triangular_product": lower_triangular_product,
    "linear_weight_grad": linear_weight_grad,
    "int8_linear": int8_linear,
    "dilated_conv1d": dilated_conv1d,
}
