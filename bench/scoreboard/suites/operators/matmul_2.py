"""The data and the peers of the second dozen tensor-core programs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, compiled, f32, fp8, normal, program, sized


def bottleneck_adapter() -> Comparison:
    tokens, width, rank = sized((32768, 1024, 64), (130, 200, 64))
    x, down, down_bias = normal(tokens, width), normal(rank, width, scale=width**-0.5), normal(rank)
    up, up_bias = normal(width, rank, scale=rank**-0.5), normal(width)
    inputs = {"x": x, "down": down, "down_bias": down_bias, "up": up, "up_bias": up_bias}

    def formula(x: Tensor, down: Tensor, down_bias: Tensor, up: Tensor, up_bias: Tensor) -> Tensor:
        return x + F.linear(F.linear(x, down, down_bias).relu(), up, up_bias)

    return against_torch(program("bottleneck_adapter", **inputs), formula, *inputs.values())


def convnext_mlp() -> Comparison:
    """At full size, a block in the first stage of ConvNeXt-B, on 64 images."""
    pixels, width, hidden = sized((64 * 56 * 56, 128, 512), (130, 128, 200))
    x, residual, gamma = normal(pixels, width), normal(pixels, width), normal(width)
    w1, b1 = normal(hidden, width, scale=width**-0.5), normal(hidden)
    w2, b2 = normal(width, hidden, scale=hidden**-0.5), normal(width)
    inputs = {"x": x, "residual": residual, "w1": w1, "b1": b1, "w2": w2, "b2": b2, "gamma": gamma}

    def formula(x: Tensor, residual: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, gamma: Tensor) -> Tensor:
        return torch.addcmul(residual, gamma, F.linear(F.gelu(F.linear(x, w1, b1)), w2, b2))

    return against_torch(program("convnext_mlp", **inputs), formula, *inputs.values())


def linear_add_layer_norm() -> Comparison:
    """At full size, the end of a layer of BERT-base."""
    m, n, k = sized((16384, 768, 3072), (130, 136, 200))
    x, w, residual = normal(m, k), normal(n, k, scale=k**-0.5), normal(m, n)
    inputs = {"x": x, "w": w, "bias": normal(n), "residual": residual, "gamma": normal(n), "beta": normal(n)}

    def formula(x: Tensor, w: Tensor, bias: Tensor, residual: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return F.layer_norm(F.linear(x, w, bias) + residual, (n,), gamma, beta)

    return against_torch(program("linear_add_layer_norm", **inputs), formula, *inputs.values())


def colbert_max_sim() -> Comparison:
    query_count, document_count = sized((64, 512), (3, 5))
    queries, documents = normal(query_count, 32, 128, scale=128**-0.5), normal(document_count, 180, 128)

    def formula(queries: Tensor, documents: Tensor) -> Tensor:
        similar = queries.flatten(0, 1) @ documents.flatten(0, 1).T
        return similar.view(query_count, 32, document_count, 180).amax(3).sum(1, dtype=f32)

    launch = program("colbert_max_sim", queries=queries, documents=documents)
    return against_torch(launch, formula, queries, documents, tolerance=2e-3)


def geglu_down_projection() -> Comparison:
    """At full size, a layer of T5 v1.1 XL."""
    tokens, width, hidden = sized((8192, 2048, 5120), (130, 136, 200))
    gate, up, residual = normal(tokens, hidden), normal(tokens, hidden), normal(tokens, width)
    w = normal(width, hidden, scale=hidden**-0.5)

    def formula(gate: Tensor, up: Tensor, w: Tensor, residual: Tensor) -> Tensor:
        return torch.addmm(residual, F.gelu(gate) * up, w.T)

    launch = program("geglu_down_projection", gate=gate, up=up, w=w, residual=residual)
    return against_torch(launch, formula, gate, up, w, residual)


def sigmoid_attention() -> Comparison:
    batch, heads, length = sized((4, 12, 2048), (1, 2, 200))
    q, k, v = (normal(batch, heads, length, 64) for _ in range(3))
    bias = -math.log(length)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return torch.sigmoid((q * 64**-0.5) @ k.mT + bias) @ v

    def expected() -> Tensor:
        return formula(q.float(), k.float(), v.float())

    return against_torch(program("sigmoid_attention", q=q, k=k, v=v, bias=bias), formula, q, k, v, expected=expected)


def text_cross_attention() -> Comparison:
    """At full size, a layer of SDXL."""
    batch, pixels, heads = sized((16, 4096, 10), (2, 150, 2))
    q, k, v = normal(batch, pixels, heads, 64), normal(batch, 77, heads, 64), normal(batch, 77, heads, 64)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)

    return against_torch(program("text_cross_attention", q=q, k=k, v=v), formula, q, k, v)


def codebook_linear() -> Comparison:
    m, n, k = sized((32, 14336, 4096), (5, 72, 200))
    x, codes = normal(m, k), torch.randint(256, (n, k // 8), dtype=torch.uint8)
    codebook, scales = normal(256, 8), normal(n, scale=k**-0.5)

    def formula(x: Tensor, codes: Tensor, codebook: Tensor, scales: Tensor) -> Tensor:
        return F.linear(x, F.embedding(codes.int(), codebook).view(n, k)) * scales

    launch = program("codebook_linear", x=x, codes=codes, codebook=codebook, scales=scales)
    return against_torch(launch, formula, x, codes, codebook, scales)


def symmetric_gram() -> Comparison:
    """The first product of a Newton-Schulz step, as in Muon."""
    n, k = sized((4096, 11008), (264, 200))
    x = normal(n, k, scale=k**-0.5)

    def formula(x: Tensor) -> Tensor:
        return x @ x.T

    return against_torch(program("symmetric_gram", x=x), formula, x, tolerance=5e-3)


def causal_linear_attention() -> Comparison:
    batch, heads, length = sized((8, 16, 4096), (1, 2, 384))
    q, k, v = (normal(batch, heads, length, 64) for _ in range(3))

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = (each.unflatten(2, (-1, 128)) for each in (F.elu(q) + 1, F.elu(k) + 1, v))
        scores, parts, key_parts = (q @ k.mT).tril(), k.mT @ v, k.sum(3, keepdim=True)
        states, key_sums = parts.cumsum(2) - parts, key_parts.cumsum(2) - key_parts
        total = scores.sum(4, keepdim=True) + (q * key_sums).sum(4, keepdim=True)
        return ((scores @ v + q @ states) / total).flatten(2, 3)

    def expected() -> Tensor:
        return formula(q.float(), k.float(), v.float())

    return against_torch(program("causal_linear_attention", q=q, k=k, v=v), formula, q, k, v, expected=expected)


def dynamic_fp8_linear() -> Comparison:
    m, n, k = sized((4096, 8192, 4096), (130, 144, 208))
    x, w, w_scale = normal(m, k), normal(n, k, dtype=fp8), (torch.rand(n) + 0.5) * k**-0.5

    def quantized(x: Tensor) -> tuple[Tensor, Tensor]:
        scale = x.abs().amax(1, keepdim=True).float().clamp_min(1e-12) / 448
        return (x / scale).to(fp8), scale

    def formula(x: Tensor, w: Tensor, w_scale: Tensor) -> Tensor:
        codes, x_scale = quantized(x)
        return torch._scaled_mm(codes, w.T, x_scale, w_scale.view(1, n), out_dtype=bf16)

    def expected() -> Tensor:
        codes, x_scale = quantized(x)
        return codes.float() @ w.float().T * x_scale * w_scale

    launch = program("dynamic_fp8_linear", x=x, w=w, w_scale=w_scale)
    return against_torch(launch, formula, x, w, w_scale, expected=expected)


def pointwise_conv_add_relu() -> Comparison:
    """At full size, the end of a block in the second stage of ResNet-50."""
    batch, channels, filters, side = sized((128, 128, 512, 28), (2, 40, 136, 13))
    x, w = normal(batch, channels, side * side), normal(filters, channels, scale=channels**-0.5)
    residual = normal(batch, filters, side * side)
    inputs = {"x": x, "w": w, "scale": normal(filters, 1), "shift": normal(filters, 1), "residual": residual}

    def formula(x: Tensor, w: Tensor, scale: Tensor, shift: Tensor, residual: Tensor) -> Tensor:
        y = F.conv2d(x.unflatten(2, (side, side)), w[..., None, None]).flatten(2)
        return (y * scale + shift + residual).relu()

    def as_matmul(x: Tensor, w: Tensor, scale: Tensor, shift: Tensor, residual: Tensor) -> Tensor:
        return (torch.bmm(w.expand(batch, -1, -1), x) * scale + shift + residual).relu()

    comparison = against_torch(program("pointwise_conv_add_relu", **inputs), formula, *inputs.values())
    comparison.peers["torch.compile of a matmul"] = compiled(as_matmul, *inputs.values())
    return comparison


ROWS: Rows = {
    "bottleneck_adapter": bottleneck_adapter,
    "convnext_mlp": convnext_mlp,
    "linear_add_layer_norm": linear_add_layer_norm,
    "colbert_max_sim": colbert_max_sim,
    "geglu_down_projection": geglu_down_projection,
    "sigmoid_attention": sigmoid_attention,
    "text_cross_attention": text_cross_attention,
    "codebook_linear": codebook_linear,
    "symmetric_gram": symmetric_gram,
    "causal_linear_attention": causal_linear_attention,
    "dynamic_fp8_linear": dynamic_fp8_linear,
    "pointwise_conv_add_relu": pointwise_conv_add_relu,
}
