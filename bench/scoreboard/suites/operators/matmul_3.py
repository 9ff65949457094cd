"""The data and the peers of the third dozen tensor-core programs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..comparison import Comparison, Rows, against_torch, bf16, compiled, fp8, normal, program, sized


def per_request_lora() -> Comparison:
    batch, length, n, k, count, rank = sized((32, 256, 4096, 4096, 64, 32), (3, 70, 136, 200, 4, 32))
    x, base = normal(batch, length, k), normal(batch, length, n)
    down, up = normal(count, rank, k, scale=k**-0.5), normal(count, n, rank, scale=rank**-0.5)
    inputs = {"x": x, "base": base, "down": down, "up": up, "adapters": torch.randint(count, (batch,)).int()}

    def formula(x: Tensor, base: Tensor, down: Tensor, up: Tensor, adapters: Tensor) -> Tensor:
        return torch.baddbmm(base, x @ down[adapters].mT, up[adapters].mT)

    return against_torch(program("per_request_lora", **inputs), formula, *inputs.values())


def monarch_linear() -> Comparison:
    tokens, blocks, size = sized((8192, 4, 1024), (130, 4, 96))
    x = normal(tokens, blocks, size)
    w1, w2 = (normal(blocks, size, size, scale=size**-0.5) for _ in range(2))

    def formula(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
        y = torch.bmm(x.transpose(0, 1), w1.mT)
        shuffled = y.unflatten(2, (blocks, -1)).transpose(0, 2).flatten(2)
        return torch.bmm(shuffled, w2.mT).transpose(0, 1)

    return against_torch(program("monarch_linear", x=x, w1=w1, w2=w2), formula, x, w1, w2)


def linear_group_norm_hardtanh() -> Comparison:
    m, n, k, group = sized((1024, 8192, 8192, 256), (130, 512, 200, 256))
    x, w = normal(m, k), normal(n, k, scale=k**-0.5)
    inputs = {"x": x, "w": w, "bias": normal(n), "gamma": normal(n), "beta": normal(n)}

    def formula(x: Tensor, w: Tensor, bias: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return F.hardtanh(F.group_norm(F.linear(x, w, bias), n // group, gamma, beta), -2, 2)

    return against_torch(program("linear_group_norm_hardtanh", group_size=group, **inputs), formula, *inputs.values())


def rbf_kernel_regression() -> Comparison:
    m, n, width = sized((32768, 8192, 128), (130, 200, 128))
    x, centres = normal(m, width, scale=width**-0.5), normal(n, width, scale=width**-0.5)
    weights, gamma = torch.randn(n), 2.0

    def formula(x: Tensor, centres: Tensor, weights: Tensor) -> Tensor:
        distances = x.float().square().sum(1, keepdim=True) + centres.float().square().sum(1) - 2 * (x @ centres.T)
        return (torch.exp(-gamma * distances) * weights).sum(1)

    def expected() -> Tensor:
        return formula(x.float(), centres.float(), weights)

    launch = program("rbf_kernel_regression", x=x, centres=centres, weights=weights, gamma=gamma)
    return against_torch(launch, formula, x, centres, weights, tolerance=1e-3, expected=expected)


def cross_entropy_input_grad() -> Comparison:
    tokens, vocabulary, width = sized((4096, 32000, 1024), (130, 600, 72))
    logits, w = normal(tokens, vocabulary, scale=4), normal(vocabulary, width)
    lse, target = logits.float().logsumexp(1, keepdim=True), torch.randint(vocabulary, (tokens, 1))

    def formula(logits: Tensor, lse: Tensor, target: Tensor, w: Tensor) -> Tensor:
        shares = (logits - lse).exp()
        wanted = torch.arange(vocabulary, device=logits.device) == target
        return torch.where(wanted, shares - 1, shares).to(bf16) @ w

    launch = program("cross_entropy_input_grad", logits=logits, lse=lse, target=target, w=w)
    return against_torch(launch, formula, logits, lse, target, w)


def swin_window_attention() -> Comparison:
    """At full size, the second stage of Swin-B, on 128 images."""
    windows, heads = sized((2048, 8), (3, 2))
    q, k, v = (normal(windows, heads, 49, 32) for _ in range(3))
    bias = normal(heads, 49, 49)

    def formula(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, attn_mask=bias[None])

    def as_matmuls(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        return (q @ k.mT * 32**-0.5 + bias).softmax(-1) @ v

    def expected() -> Tensor:
        return as_matmuls(q.float(), k.float(), v.float(), bias)

    launch = program("swin_window_attention", q=q, k=k, v=v, bias=bias)
    comparison = against_torch(launch, formula, q, k, v, bias, expected=expected)
    comparison.peers["torch.compile of matmuls"] = compiled(as_matmuls, q, k, v, bias)
    return comparison


def block_sparse_attention() -> Comparison:
    batch, heads, length, chosen = sized((2, 16, 8192, 8), (1, 2, 300, 2))
    q, k, v = (normal(batch, heads, length, 128) for _ in range(3))
    count = math.ceil(length / 128)
    blocks = torch.rand(heads, count, count).topk(chosen).indices.sort().values
    layout = torch.zeros(heads, count, count, dtype=torch.bool).scatter(2, blocks, True)

    def sees(_batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return layout[head, query // 128, key // 128]

    mask = create_block_mask(sees, None, heads, length, length, device=q.device)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return flex_attention(q, k, v, block_mask=mask)

    def expected_head(head: int) -> Tensor:
        block = torch.arange(length) // 128
        scores = q[:, head].float() @ k[:, head].float().mT / 128**0.5
        return scores.masked_fill(~layout[head][block][:, block], -math.inf).softmax(-1) @ v[:, head].float()

    def expected() -> Tensor:
        return torch.stack([expected_head(head) for head in range(heads)], 1)

    launch = program("block_sparse_attention", q=q, k=k, v=v, blocks=blocks.int())
    return Comparison(launch, expected, {"FlexAttention": compiled(formula, q, k, v)})


def ternary_linear() -> Comparison:
    """At full size, the gate and up projections of BitNet b1.58 2B."""
    m, n, k = sized((2048, 13824, 2560), (130, 136, 208))
    x, scale = torch.randint(-127, 128, (m, k), dtype=torch.int8), (torch.rand(m, 1) + 0.5) / 73 * k**-0.5
    packed = (torch.randint(3, (n, k // 4, 4)) << torch.arange(0, 8, 2)).sum(2).to(torch.uint8)

    def formula(x: Tensor, packed: Tensor, scale: Tensor) -> Tensor:
        shifts = torch.arange(0, 8, 2, dtype=torch.uint8, device=x.device)
        w = ((packed[..., None] >> shifts) & 3).to(torch.int8).view(n, k) - 1
        return (torch._int_mm(x, w.T) * scale).to(bf16)

    launch = program("ternary_linear", x=x, packed=packed, scale=scale)
    return against_torch(launch, formula, x, packed, scale, tolerance=5e-3)


def tall_skinny_projection() -> Comparison:
    """The first half of a step of block Gram-Schmidt."""
    length = sized(1 << 20, 700)
    basis, vectors = normal(length, 128, scale=length**-0.5), normal(length, 32)

    def formula(basis: Tensor, vectors: Tensor) -> Tensor:
        return basis.T @ vectors

    def expected() -> Tensor:
        return formula(basis.float(), vectors.float())

    launch = program("tall_skinny_projection", basis=basis, vectors=vectors)
    return against_torch(launch, formula, basis, vectors, tolerance=5e-3, expected=expected)


def patch_embedding() -> Comparison:
    """At full size, the stem of ViT-L/16."""
    batch, across, width = sized((256, 14, 1024), (2, 5, 136))
    images, w = normal(batch, 3, across * 16, across * 16), normal(width, 768, scale=768**-0.5)
    inputs = {"images": images, "w": w, "bias": normal(width), "positions": normal(across * across, width)}

    def formula(images: Tensor, w: Tensor, bias: Tensor, positions: Tensor) -> Tensor:
        patches = images.view(batch, 3, across, 16, across, 16).permute(0, 2, 4, 1, 3, 5).reshape(batch, -1, 768)
        return F.linear(patches, w, bias) + positions

    return against_torch(program("patch_embedding", **inputs), formula, *inputs.values())


def fp8_lightning_indexer() -> Comparison:
    """At full size, the scores by which DeepSeek-V3.2 picks keys for a chunk of queries."""
    queries, heads, keys = sized((1024, 64, 4096), (70, 4, 144))
    q, k = normal(queries, heads, 128, dtype=fp8), normal(keys, 128, dtype=fp8)
    weights, k_scale, one = torch.randn(queries, heads), torch.rand(keys) + 0.5, torch.ones(())

    def formula(q: Tensor, k: Tensor, weights: Tensor, k_scale: Tensor, one: Tensor) -> Tensor:
        scores = torch._scaled_mm(q.flatten(0, 1), k.T, one, one, out_dtype=bf16).view(queries, heads, keys)
        return (scores.relu() * weights[..., None]).sum(1) * k_scale

    def expected() -> Tensor:
        return ((q.float() @ k.float().T).relu() * weights[..., None]).sum(1) * k_scale

    launch = program("fp8_lightning_indexer", q=q, k=k, weights=weights, k_scale=k_scale)
    return against_torch(launch, formula, q, k, weights, k_scale, one, tolerance=5e-3, expected=expected)


def factorized_embedding() -> Comparison:
    """At full size, the input layer of OPT-350M."""
    count, vocabulary, narrow, width = sized((65536, 50272, 512, 1024), (130, 300, 72, 136))
    tokens, table = torch.randint(vocabulary, (count,)), normal(vocabulary, narrow)
    w, bias = normal(width, narrow, scale=narrow**-0.5), normal(width)

    def formula(tokens: Tensor, table: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.linear(F.embedding(tokens, table), w, bias)

    launch = program("factorized_embedding", tokens=tokens, table=table, w=w, bias=bias)
    return against_torch(launch, formula, tokens, table, w, bias)


ROWS: Rows = {
    "per_request_lora": per_request_lora,
    "monarch_linear": monarch_linear,
    "linear_group_norm_hardtanh": linear_group_norm_hardtanh,
    "rbf_kernel_regression": rbf_kernel_regression,
    "cross_entropy_input_grad": cross_entropy_input_grad,
    "swin_window_attention": swin_window_attention,
    "block_sparse_attention": block_sparse_attention,
    "ternary_linear": ternary_linear,
    "tall_skinny_projection": tall_skinny_projection,
    "patch_embedding": patch_embedding,
    "fp8_lightning_indexer": fp8_lightning_indexer,
    "factorized_embedding": factorized_embedding,
}
