"""The data and the peers of the programs in Matmul12.cpp."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, normal, program, sized


def splade_term_weights() -> Comparison:
    batch, length, width, vocabulary = sized((32, 256, 768, 30522), (3, 45, 72, 301))
    x, w, bias = normal(batch, length, width), normal(vocabulary, width, scale=width**-0.5), normal(vocabulary)
    mask = torch.arange(length) < torch.randint(length // 2, length + 1, (batch, 1))

    def formula(x: Tensor, mask: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return (F.linear(x, w, bias) * mask[..., None]).amax(1).relu().log1p()

    return against_torch(program("splade_term_weights", x=x, mask=mask, w=w, bias=bias), formula, x, mask, w, bias)


def multi_token_prediction_input() -> Comparison:
    rows, width, vocabulary = sized((4096, 4096, 151680), (150, 72, 301))
    hidden, tokens = normal(rows, width), torch.randint(vocabulary, (rows,))
    # Drawn in f32, the table would take several times the memory.
    table = torch.randn(vocabulary, width, dtype=bf16)
    w, token_gain, hidden_gain = normal(width, 2 * width, scale=(2 * width) ** -0.5), normal(width), normal(width)

    def formula(
        hidden: Tensor, tokens: Tensor, table: Tensor, w: Tensor, token_gain: Tensor, hidden_gain: Tensor
    ) -> Tensor:
        embedded = F.rms_norm(F.embedding(tokens, table), (width,), token_gain, 1e-6)
        return F.linear(torch.cat([embedded, F.rms_norm(hidden, (width,), hidden_gain, 1e-6)], 1), w)

    gains = {"token_gain": token_gain, "hidden_gain": hidden_gain}
    launch = program("multi_token_prediction_input", hidden=hidden, tokens=tokens, table=table, w=w, **gains)
    return against_torch(launch, formula, hidden, tokens, table, w, token_gain, hidden_gain)


def relative_key_attention() -> Comparison:
    batch, heads, length, width, left, right = sized((8, 16, 1504, 64, 64, 8), (2, 3, 150, 32, 20, 4))
    q, k, v = (normal(batch, heads, length, width) for _ in range(3))
    table = normal(left + right + 1, width, scale=0.5)

    def formula(q: Tensor, k: Tensor, v: Tensor, table: Tensor) -> Tensor:
        index = torch.arange(length, device=q.device)
        rows = (index - index[:, None]).clamp(-left, right) + left
        bias = (q @ table.T * width**-0.5).gather(3, rows.expand(batch, heads, -1, -1))
        return F.scaled_dot_product_attention(q, k, v, bias)

    launch = program("relative_key_attention", q=q, k=k, v=v, table=table, left=left)
    return against_torch(launch, formula, q, k, v, table)


def performer_key_state() -> Comparison:
    batch, heads, length, width, count = sized((8, 16, 4096, 64, 256), (2, 3, 203, 32, 136))
    k, v = normal(batch, heads, length, width, scale=width**-0.5), normal(batch, heads, length, width)
    directions = normal(count, width)

    def formula(k: Tensor, v: Tensor, directions: Tensor) -> list[Tensor]:
        features = (k @ directions.T - 0.5 * k.float().square().sum(-1, keepdim=True)).exp()
        return [features.to(bf16).mT @ v, features.sum(2)]

    return against_torch(program("performer_key_state", k=k, v=v, directions=directions), formula, k, v, directions)


def continuous_filter_conv() -> Comparison:
    atoms, edges, filters, gaussians = sized((16384, 1 << 19, 128, 50), (37, 301, 40, 25))
    cutoff = 10.0
    x, distances = normal(atoms, filters), torch.rand(edges) * cutoff
    sources, targets = torch.randint(atoms, (edges,)), torch.randint(atoms, (edges,)).sort().values
    first, second = normal(filters, gaussians), normal(filters, filters, scale=filters**-0.5)

    def formula(
        x: Tensor, distances: Tensor, sources: Tensor, targets: Tensor, first: Tensor, second: Tensor
    ) -> Tensor:
        d = distances[:, None]
        apart = d * ((gaussians - 1) / cutoff) - torch.arange(gaussians, device=x.device)
        h = F.softplus(F.linear((-0.5 * apart.square()).exp().to(bf16), first)) - math.log(2)
        messages = F.linear(h, second) * (0.5 * (d * (math.pi / cutoff)).cos() + 0.5) * x[sources]
        return torch.zeros_like(x, dtype=f32).index_add_(0, targets, messages)

    graph = {"distances": distances, "sources": sources, "targets": targets}
    launch = program("continuous_filter_conv", x=x, first=first, second=second, **graph)
    return against_torch(launch, formula, x, distances, sources, targets, first, second)


def pair_weighted_averaging() -> Comparison:
    sequences, tokens, heads, width = sized((1024, 384, 8, 32), (5, 75, 3, 16))
    logits = normal(heads, tokens, tokens, scale=2)
    v, gate = (normal(sequences, tokens, heads, width) for _ in range(2))

    def formula(logits: Tensor, v: Tensor, gate: Tensor) -> Tensor:
        return gate.sigmoid() * torch.einsum("hij,sjhc->sihc", logits.softmax(-1), v)

    return against_torch(program("pair_weighted_averaging", logits=logits, v=v, gate=gate), formula, logits, v, gate)


def delta_rule_wy_factors() -> Comparison:
    batch, chunks, chunk, heads, width = sized((2, 128, 64, 32, 128), (2, 5, 16, 3, 40))
    shape = (batch, chunks * chunk, heads)
    k, v, beta = normal(*shape, width), normal(*shape, width), normal(*shape).sigmoid()
    log_gate = (-0.05 * torch.rand(batch, chunks, chunk, heads)).cumsum(2).view(shape)
    triangles = normal(batch, chunks, heads, chunk, chunk, scale=0.1).tril(-1) + torch.eye(chunk, dtype=bf16)
    inverse = triangles.transpose(2, 3).reshape(*shape, chunk)

    def formula(k: Tensor, v: Tensor, beta: Tensor, log_gate: Tensor, inverse: Tensor) -> list[Tensor]:
        scaled = (k * (beta * log_gate.exp())[..., None]).to(bf16), v * beta[..., None]
        a = inverse.view(batch, chunks, chunk, heads, chunk)
        return [torch.einsum("bnihj,bnjhd->bnihd", a, x.unflatten(1, (chunks, chunk))) for x in scaled]

    launch = program("delta_rule_wy_factors", k=k, v=v, beta=beta, log_gate=log_gate, inverse=inverse)
    return against_torch(launch, formula, k, v, beta, log_gate, inverse)


def power_sgd_error_feedback() -> Comparison:
    rows, columns, rank = sized((4096, 14336, 32), (150, 203, 24))
    grad, error, p = normal(rows, columns), normal(rows, columns), normal(rows, rank, scale=rows**-0.5)

    def formula(grad: Tensor, error: Tensor, p: Tensor) -> list[Tensor]:
        corrected = grad + error
        q = corrected.T @ p
        return [q, torch.addmm(corrected, p, q.T, alpha=-1)]

    return against_torch(program("power_sgd_error_feedback", grad=grad, error=error, p=p), formula, grad, error, p)


def patch_expanding_layer_norm() -> Comparison:
    batch, height, width, features, channels = sized((24, 56, 56, 96, 96), (2, 5, 7, 40, 24))
    x, w = normal(batch, height, width, features), normal(4, 4, channels, features, scale=features**-0.5)
    gain, shift = normal(channels), normal(channels)

    def formula(x: Tensor, w: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
        y = F.linear(x, w.flatten(0, 2)).view(batch, height, width, 4, 4, channels)
        return F.layer_norm(y.transpose(2, 3).reshape(batch, 4 * height, 4 * width, channels), (channels,), gain, shift)

    launch = program("patch_expanding_layer_norm", x=x, w=w, gain=gain, shift=shift)
    return against_torch(launch, formula, x, w, gain, shift)


def deformable_conv_3x3() -> Comparison:
    n, height, width, channels, filters = sized((8, 50, 84, 256, 256), (2, 9, 11, 24, 40))
    x, offsets = normal(n, height, width, channels, dtype=f16), normal(n, height, width, 18, dtype=f16, scale=2)
    w = normal(filters, 9, channels, dtype=f16, scale=(9 * channels) ** -0.5)

    def formula(x: Tensor, offsets: Tensor, w: Tensor) -> Tensor:
        tap, rows, columns = (torch.arange(size, device=x.device) for size in (9, height, width))
        down = rows[:, None, None] + (tap // 3 - 1) + offsets[..., 0::2].float()
        across = columns[:, None] + (tap % 3 - 1) + offsets[..., 1::2].float()
        grid = torch.stack([across * (2 / (width - 1)) - 1, down * (2 / (height - 1)) - 1], -1)
        # A grid in f16 is too coarse, and grid_sample takes one type for both.
        sampled = F.grid_sample(x.permute(0, 3, 1, 2).float(), grid.flatten(1, 2), align_corners=True)
        return torch.einsum("ncpt,ftc->npf", sampled.half(), w)

    launch = program("deformable_conv_3x3", x=x, offsets=offsets, w=w)
    return against_torch(launch, formula, x, offsets, w, tolerance=3e-3)


def mixture_of_logits() -> Comparison:
    batch, count, query_parts, item_parts, width, hidden = sized((64, 27278, 8, 8, 32, 128), (3, 75, 4, 6, 24, 40))
    queries, items = normal(batch, query_parts, width), normal(count, item_parts, width, scale=width**-0.5)
    pairs = query_parts * item_parts
    first, second = normal(hidden, pairs, scale=pairs**-0.5), normal(pairs, hidden, scale=hidden**-0.5)

    def formula(queries: Tensor, items: Tensor, first: Tensor, second: Tensor) -> Tensor:
        logits = torch.einsum("bqd,npd->bnpq", queries, items).flatten(2)
        return (F.linear(F.silu(F.linear(logits, first)), second).softmax(-1) * logits).sum(-1)

    launch = program("mixture_of_logits", queries=queries, items=items, first=first, second=second)
    return against_torch(launch, formula, queries, items, first, second)


def int4_cache_decode() -> Comparison:
    batch, groups, heads, length, width = sized((48, 8, 4, 4096, 128), (2, 3, 4, 203, 32))
    q = normal(batch, groups, heads, width, dtype=f16)
    k, v = (torch.randint(256, (batch, groups, length, width // 2), dtype=torch.uint8) for _ in range(2))
    steps = (0.15 + 0.1 * torch.rand(batch, groups, length) for _ in range(2))
    k_range, v_range = (torch.stack([step, -7.5 * step], -1).half() for step in steps)

    def restored(packed: Tensor, ranges: Tensor) -> Tensor:
        codes = torch.stack([packed & 15, packed >> 4], -1).flatten(-2)
        return torch.addcmul(ranges[..., 1:], codes.half(), ranges[..., :1])

    def formula(q: Tensor, k: Tensor, k_range: Tensor, v: Tensor, v_range: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, restored(k, k_range), restored(v, v_range))

    launch = program("int4_cache_decode", q=q, k=k, k_range=k_range, v=v, v_range=v_range)
    return against_torch(launch, formula, q, k, k_range, v, v_range, tolerance=3e-3)


ROWS: Rows = {
    "splade_term_weights": splade_term_weights,
    "multi_token_prediction_input": multi_token_prediction_input,
    "relative_key_attention": relative_key_attention,
    "performer_key_state": performer_key_state,
    "continuous_filter_conv": continuous_filter_conv,
    "pair_weighted_averaging": pair_weighted_averaging,
    "delta_rule_wy_factors": delta_rule_wy_factors,
    "power_sgd_error_feedback": power_sgd_error_feedback,
    "patch_expanding_layer_norm": patch_expanding_layer_norm,
    "deformable_conv_3x3": deformable_conv_3x3,
    "mixture_of_logits": mixture_of_logits,
    "int4_cache_decode": int4_cache_decode,
}
