"""The data and the peers of the programs in Matmul8.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..comparison import Comparison, Rows, against_torch, f16, f32, normal, on_gpu, program, sized


def linear_batch_norm_relu() -> Comparison:
    rows, width, hidden = sized((4096, 2048, 4096), (150, 72, 200))
    x, w = normal(rows, width), normal(hidden, width, scale=width**-0.5)
    gain, bias = normal(hidden), normal(hidden)

    def formula(x: Tensor, w: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return F.batch_norm(F.linear(x, w), None, None, gain, bias, training=True).relu()

    return against_torch(program("linear_batch_norm_relu", x=x, w=w, gain=gain, bias=bias), formula, x, w, gain, bias)


def sigmoid_mlp_logsumexp() -> Comparison:
    rows, width, hidden, outputs = sized((16384, 2048, 4096, 1024), (150, 72, 200, 37))
    x, w1, b1 = normal(rows, width), normal(hidden, width, scale=2 * width**-0.5), normal(hidden)
    w2, b2 = normal(outputs, hidden, scale=4 * hidden**-0.5), normal(outputs)

    def formula(x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
        return F.linear(F.linear(x, w1, b1).sigmoid(), w2, b2).float().logsumexp(1)

    launch = program("sigmoid_mlp_logsumexp", x=x, w1=w1, b1=b1, w2=w2, b2=b2)
    return against_torch(launch, formula, x, w1, b1, w2, b2)


def linear_avg_pool_gelu_max() -> Comparison:
    rows, width, outputs = sized((1024, 8192, 8192), (150, 72, 208))
    x, w, bias = normal(rows, width), normal(outputs, width, scale=4 * width**-0.5), normal(outputs)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return (2 * F.gelu(F.avg_pool1d(F.linear(x, w, bias), 16))).amax(1)

    return against_torch(program("linear_avg_pool_gelu_max", x=x, w=w, bias=bias), formula, x, w, bias)


def dora_merge() -> Comparison:
    outputs, width, rank = sized((14336, 4096, 64), (150, 200, 24))
    w, magnitude, alpha = normal(outputs, width, scale=0.02), normal(outputs, 1), 2.0
    up, down = normal(outputs, rank, scale=0.01), normal(rank, width, scale=rank**-0.5)

    def formula(w: Tensor, up: Tensor, down: Tensor, magnitude: Tensor) -> Tensor:
        merged = torch.addmm(w, up, down, alpha=alpha)
        return merged * (magnitude / merged.norm(dim=1, keepdim=True))

    launch = program("dora_merge", w=w, up=up, down=down, magnitude=magnitude, alpha=alpha)
    return against_torch(launch, formula, w, up, down, magnitude)


def newton_schulz_step() -> Comparison:
    layers, rows, columns = sized((12, 768, 3072), (2, 75, 200))
    x = normal(layers, rows, columns, scale=0.5 * columns**-0.5)

    def formula(x: Tensor) -> Tensor:
        gram = x @ x.mT
        return torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)

    return against_torch(program("newton_schulz_step", x=x), formula, x)


def forgetting_attention() -> Comparison:
    batch, heads, length, width = sized((4, 12, 4096, 128), (2, 2, 300, 32))
    q, k, v = (normal(batch, heads, length, width) for _ in range(3))
    decay = F.logsigmoid(normal(batch, heads, length, dtype=f32) + 4).cumsum(2)

    def visible(b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return query >= key

    blocks = create_block_mask(visible, None, None, length, length, device=q.device)
    attend = torch.compile(flex_attention, dynamic=False) if on_gpu() else flex_attention

    def formula(q: Tensor, k: Tensor, v: Tensor, decay: Tensor) -> Tensor:
        def faded(score: Tensor, b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return score + (decay[b, h, query] - decay[b, h, key])

        return attend(q, k, v, score_mod=faded, block_mask=blocks)

    return against_torch(program("forgetting_attention", q=q, k=k, v=v, decay=decay), formula, q, k, v, decay)


def temporal_attention() -> Comparison:
    batch, frames, pixels, heads, width = sized((2, 25, 2304, 10, 64), (2, 13, 7, 3, 32))
    q, k, v = (normal(batch, frames, pixels, heads, width, dtype=f16) for _ in range(3))

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        mixed = F.scaled_dot_product_attention(*(t.flatten(2, 3).transpose(1, 2) for t in (q, k, v)))
        return mixed.transpose(1, 2).unflatten(2, (pixels, heads))

    return against_torch(program("temporal_attention", q=q, k=k, v=v), formula, q, k, v, tolerance=3e-3)


def draft_tree_attention() -> Comparison:
    batch, heads, groups, nodes, length, width = sized((16, 32, 8, 64, 4096, 128), (2, 4, 2, 21, 171, 32))
    q = normal(batch, heads, nodes, width)
    k, v = normal(batch, groups, length, width), normal(batch, groups, length, width)
    ancestors = torch.eye(nodes, dtype=torch.bool)
    for node in range(1, nodes):
        ancestors[node] |= ancestors[(node - 1) // 3]
    mask = F.pad(ancestors, (length - nodes, 0), value=True).repeat(heads // groups, 1)

    def formula(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        # With a group's heads as more rows, the cache need not be repeated.
        return F.scaled_dot_product_attention(q.view(batch, groups, -1, width), k, v, mask).reshape(q.shape)

    return against_torch(program("draft_tree_attention", q=q, k=k, v=v, ancestors=ancestors), formula, q, k, v, mask)


def linear_top_8_router() -> Comparison:
    rows, width, experts = sized((32768, 4096, 128), (150, 72, 27))
    # On a coarse grid the sums are exact, so the choice of experts does not depend on their order.
    x, w = normal(rows, width, scale=8).round() / 8, normal(experts, width, scale=8).round() / 512

    def formula(x: Tensor, w: Tensor) -> list[Tensor]:
        values, indices = F.linear(x, w).float().topk(8)
        return [values.softmax(1), indices]

    def exact() -> list[Tensor]:
        values, indices = F.linear(x.float(), w.float()).sort(descending=True, stable=True)
        return [values[:, :8].softmax(1), indices[:, :8]]

    return against_torch(program("linear_top_8_router", x=x, w=w), formula, x, w, tolerance=1e-4, expected=exact)


def ngram_embedding_projection() -> Comparison:
    rows, heads, slots, width, outputs = sized((16384, 16, 1 << 21, 80, 2560), (150, 3, 301, 24, 270))
    hashes, table = torch.randint(slots, (rows, heads)), normal(slots, width)
    w = normal(outputs, heads, width, scale=(heads * width) ** -0.5)

    def formula(hashes: Tensor, table: Tensor, w: Tensor) -> Tensor:
        return F.linear(F.embedding(hashes, table).flatten(1), w.flatten(1))

    launch = program("ngram_embedding_projection", hashes=hashes, table=table, w=w)
    return against_torch(launch, formula, hashes, table, w)


def linear_gated_residual() -> Comparison:
    batch, length, hidden, width = sized((32, 1024, 4608, 1152), (3, 75, 200, 72))
    x, w, bias = normal(batch, length, hidden), normal(width, hidden, scale=hidden**-0.5), normal(width)
    gate, residual = normal(batch, 1, width), normal(batch, length, width)

    def formula(x: Tensor, w: Tensor, bias: Tensor, gate: Tensor, residual: Tensor) -> Tensor:
        return torch.addcmul(residual, gate, F.linear(x, w, bias))

    launch = program("linear_gated_residual", x=x, w=w, bias=bias, gate=gate, residual=residual)
    return against_torch(launch, formula, x, w, bias, gate, residual)


def w4a8_linear() -> Comparison:
    rows, width, outputs = sized((1024, 4096, 14336), (150, 384, 136))
    x = torch.randint(-127, 128, (rows, width), dtype=torch.int8)
    w = torch.randint(256, (outputs, width // 2), dtype=torch.uint8)
    steps, zeros = (torch.randint(low, 9, (outputs, width // 128), dtype=torch.int8) for low in (1, 6))
    x_scale, w_scale = (torch.rand(rows, 1) + 0.5) / 64, (torch.rand(outputs) + 0.5) / 1024

    def formula(x: Tensor, w: Tensor, steps: Tensor, zeros: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
        codes = torch.stack([w & 15, w >> 4], 2).to(torch.int8).view(outputs, -1, 128)
        wide = ((codes - zeros[..., None]) * steps[..., None]).flatten(1)
        return (torch._int_mm(x, wide.T) * x_scale * w_scale).half()

    launch = program("w4a8_linear", x=x, w=w, steps=steps, zeros=zeros, x_scale=x_scale, w_scale=w_scale)
    return against_torch(launch, formula, x, w, steps, zeros, x_scale, w_scale, tolerance=1e-3)


ROWS: Rows = {
    "linear_batch_norm_relu": linear_batch_norm_relu,
    "sigmoid_mlp_logsumexp": sigmoid_mlp_logsumexp,
    "linear_avg_pool_gelu_max": linear_avg_pool_gelu_max,
    "dora_merge": dora_merge,
    "newton_schulz_step": newton_schulz_step,
    "forgetting_attention": forgetting_attention,
    "temporal_attention": temporal_attention,
    "draft_tree_attention": draft_tree_attention,
    "linear_top_8_router": linear_top_8_router,
    "ngram_embedding_projection": ngram_embedding_projection,
    "linear_gated_residual": linear_gated_residual,
    "w4a8_linear": w4a8_linear,
}
