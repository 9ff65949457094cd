"""The data and the peers of the programs in Matmul14.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, normal, program, sized


def gated_linear_chunk_output() -> Comparison:
    chunks, chunk, heads, keys, values = sized((256, 64, 4, 256, 512), (3, 24, 3, 40, 136))
    q, k = normal(chunks, chunk, heads, keys), normal(chunks, chunk, heads, keys)
    gates = (F.logsigmoid(normal(chunks, chunk, heads, keys, dtype=f32)) / 16).cumsum(1)
    v, states = normal(chunks, chunk, heads, values), normal(chunks, heads, keys, values, scale=3)

    def formula(q: Tensor, k: Tensor, gates: Tensor, v: Tensor, states: Tensor) -> Tensor:
        queries = (q * gates.exp() * keys**-0.5).to(bf16).transpose(1, 2)
        scores = queries @ (k * (-gates).exp()).to(bf16).permute(0, 2, 3, 1)
        return (queries @ states + scores.tril() @ v.transpose(1, 2)).transpose(1, 2)

    launch = program("gated_linear_chunk_output", q=q, k=k, gates=gates, v=v, states=states)
    return against_torch(launch, formula, q, k, gates, v, states)


def hstu_jagged_attention() -> Comparison:
    users, longest, heads, width = sized((64, 1024, 4, 64), (3, 150, 2, 24))
    lengths = torch.randint(longest // 4, longest + 1, (users,))
    offsets = F.pad(lengths.cumsum(0), (1, 0)).int()
    tokens, step = int(offsets[-1]), torch.arange(longest)
    q, k, v = (normal(tokens, heads, width, scale=width**-0.25) for _ in range(3))
    times = torch.randint(1, 10000, (tokens,)).cumsum(0).int()
    by_distance, by_age = normal(longest, dtype=f32), normal(129, dtype=f32)
    # The published model pads each history to the longest.
    padded = (offsets[:-1, None] + step).clamp_max(tokens - 1)
    user, place = (step < lengths[:, None]).nonzero().unbind(1)

    def formula(q: Tensor, k: Tensor, v: Tensor, times: Tensor, by_distance: Tensor, by_age: Tensor) -> Tensor:
        q, k, v = (each[padded].transpose(1, 2) for each in (q, k, v))
        when = times[padded]
        buckets = ((when[:, :, None] - when[:, None]).abs().clamp_min(1).float().log() * (1 / 0.301)).int()
        bias = (by_distance[(step[:, None] - step).clamp_min(0)] + by_age[buckets]).to(bf16)
        return (F.silu(q @ k.mT + bias[:, None]).tril() @ v)[user, :, place] / longest

    launch = program(
        "hstu_jagged_attention", q=q, k=k, v=v, offsets=offsets, times=times, by_distance=by_distance, by_age=by_age
    )
    return against_torch(launch, formula, q, k, v, times, by_distance, by_age)


def talking_heads_attention() -> Comparison:
    batch, heads, length, width = sized((32, 8, 576, 48), (2, 3, 37, 24))
    q, k, v = (normal(batch, heads, length, width, dtype=f16) for _ in range(3))
    before, after = (normal(heads, heads, dtype=f16, scale=heads**-0.5) for _ in range(2))

    def mix(w: Tensor, maps: Tensor) -> Tensor:
        return (w.expand(batch, -1, -1) @ maps.flatten(2)).view_as(maps)

    def formula(q: Tensor, k: Tensor, v: Tensor, before: Tensor, after: Tensor) -> Tensor:
        return mix(after, mix(before, (q * width**-0.5) @ k.mT).softmax(3)) @ v

    launch = program("talking_heads_attention", q=q, k=k, v=v, before=before, after=after)
    return against_torch(launch, formula, q, k, v, before, after, tolerance=3e-3)


def hardest_triplet_distances() -> Comparison:
    count, width = sized((8192, 768), (150, 72))
    x, labels = F.normalize(normal(count, width, dtype=f32)).half(), torch.randperm(count) // 4

    def formula(x: Tensor, labels: Tensor) -> list[Tensor]:
        similar, same = x @ x.T, labels[:, None] == labels
        hardest = torch.where(same, similar, 1).amin(1), torch.where(same, -1, similar).amax(1)
        return [(2 - 2 * each.float()).clamp_min(0).sqrt() for each in hardest]

    return against_torch(program("hardest_triplet_distances", x=x, labels=labels), formula, x, labels, tolerance=1e-3)


def soft_moe_dispatch() -> Comparison:
    batch, tokens, width, slots = sized((256, 256, 1024, 128), (3, 75, 72, 21))
    x, w = normal(batch, tokens, width), normal(slots, width, scale=width**-0.5)

    def formula(x: Tensor, w: Tensor) -> list[Tensor]:
        logits = F.linear(x, w)
        return [logits.softmax(1).mT @ x, logits.softmax(2)]

    return against_torch(program("soft_moe_dispatch", x=x, w=w), formula, x, w)


def grafted_shampoo_direction() -> Comparison:
    blocks, rows, columns = sized((48, 1024, 1024), (3, 72, 136))
    grad, lengths = normal(blocks, rows, columns), torch.rand(blocks, 1, 1) + 0.5
    left, right = normal(blocks, rows, rows, scale=rows**-0.5), normal(blocks, columns, columns, scale=columns**-0.5)

    def formula(grad: Tensor, lengths: Tensor, left: Tensor, right: Tensor) -> Tensor:
        direction = left @ grad @ right
        norms = torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True, dtype=f32)
        return (direction * (lengths / norms.clamp_min(1e-6))).to(bf16)

    launch = program("grafted_shampoo_direction", grad=grad, lengths=lengths, left=left, right=right)
    return against_torch(launch, formula, grad, lengths, left, right)


def depthwise_project_residual() -> Comparison:
    n, height, width, channels, filters = sized((512, 28, 28, 192, 32), (2, 7, 35, 72, 24))
    x, residual = normal(n, height, width, channels, dtype=f16), normal(n, height, width, filters, dtype=f16)
    taps, bias = normal(3, 3, channels, dtype=f16), normal(channels, dtype=f16)
    w = normal(filters, channels, dtype=f16, scale=channels**-0.5)
    by_channel = taps.permute(2, 0, 1)[:, None].contiguous()

    def formula(x: Tensor, taps: Tensor, bias: Tensor, w: Tensor, residual: Tensor) -> Tensor:
        filtered = F.conv2d(x.permute(0, 3, 1, 2), taps, bias, padding=1, groups=channels)
        return F.linear(F.relu6(filtered).permute(0, 2, 3, 1), w) + residual

    launch = program("depthwise_project_residual", x=x, taps=taps, bias=bias, w=w, residual=residual)
    return against_torch(launch, formula, x, by_channel, bias, w, residual, tolerance=3e-3)


def knowledge_graph_ranks() -> Comparison:
    count, relation_count, width, batch = sized((123182, 37, 512, 1024), (1003, 7, 72, 150))
    entities, relations = normal(count, width, dtype=f16), normal(relation_count, width, dtype=f16, scale=width**-0.5)
    heads, kinds, tails = (torch.randint(limit, (batch,)) for limit in (count, relation_count, count))

    def formula(entities: Tensor, relations: Tensor, heads: Tensor, kinds: Tensor, tails: Tensor) -> Tensor:
        scores = F.linear(entities[heads] * relations[kinds], entities)
        return (scores > scores.gather(1, tails[:, None])).sum(1, dtype=torch.int32) + 1

    launch = program(
        "knowledge_graph_ranks", entities=entities, relations=relations, heads=heads, kinds=kinds, tails=tails
    )
    return against_torch(launch, formula, entities, relations, heads, kinds, tails, tolerance=3e-3)


def criss_cross_attention() -> Comparison:
    batch, height, width, keys, channels = sized((16, 97, 97, 64, 512), (2, 11, 19, 24, 40))
    q, k = (normal(batch, height, width, keys, scale=keys**-0.25) for _ in range(2))
    v = normal(batch, height, width, channels)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        itself = torch.eye(height, dtype=torch.bool, device=q.device)[:, None]
        vertical = torch.einsum("bijd,bpjd->bijp", q, k).masked_fill(itself, -torch.inf)
        column, row = torch.cat([vertical, q @ k.mT], 3).softmax(3).split([height, width], 3)
        return row @ v + torch.einsum("bijp,bpjc->bijc", column, v)

    return against_torch(program("criss_cross_attention", q=q, k=k, v=v), formula, q, k, v)


def affine_coupling() -> Comparison:
    batch, tokens, width, channels = sized((512, 256, 1024, 48), (3, 75, 72, 12))
    hidden, x = normal(batch, tokens, width), normal(batch, tokens, channels, dtype=f32)
    w, bias = normal(2, channels, width, scale=width**-0.5), normal(2, channels)

    def formula(hidden: Tensor, x: Tensor, w: Tensor, bias: Tensor) -> list[Tensor]:
        raw, shift = F.linear(hidden, w.flatten(0, 1), bias.flatten()).float().chunk(2, 2)
        log_scale = raw.tanh()
        return [x * log_scale.exp() + shift, log_scale.sum((1, 2), keepdim=True)]

    return against_torch(program("affine_coupling", hidden=hidden, x=x, w=w, bias=bias), formula, hidden, x, w, bias)


def linear_blend_skinning() -> Comparison:
    batch, count, bones = sized((1024, 6890, 24), (3, 150, 11))
    weights, joints = normal(count, bones, dtype=f32, scale=4).softmax(1), normal(batch, bones, 12, dtype=f32)
    vertices = normal(batch, count, 3, dtype=f32)

    def formula(weights: Tensor, joints: Tensor, vertices: Tensor) -> Tensor:
        blended = (weights.expand(batch, -1, -1) @ joints).view(batch, count, 3, 4)
        return (blended[..., :3] * vertices[:, :, None]).sum(3) + blended[..., 3]

    launch = program("linear_blend_skinning", weights=weights, joints=joints, vertices=vertices)
    return against_torch(launch, formula, weights, joints, vertices, tolerance=3e-3)


def multi_head_feed_forward() -> Comparison:
    rows, heads, width, hidden = sized((8192, 16, 128, 2048), (150, 3, 48, 136))
    x, down = normal(rows, heads, width), normal(heads, hidden, width, scale=hidden**-0.5)
    gate, up = (normal(heads, hidden, width, scale=width**-0.5) for _ in range(2))

    def formula(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
        by_head = x.transpose(0, 1)
        return ((F.silu(by_head @ gate.mT) * (by_head @ up.mT)) @ down).transpose(0, 1)

    launch = program("multi_head_feed_forward", x=x, gate=gate, up=up, down=down)
    return against_torch(launch, formula, x, gate, up, down)


ROWS: Rows = {
    "gated_linear_chunk_output": gated_linear_chunk_output,
    "hstu_jagged_attention": hstu_jagged_attention,
    "talking_heads_attention": talking_heads_attention,
    "hardest_triplet_distances": hardest_triplet_distances,
    "soft_moe_dispatch": soft_moe_dispatch,
    "grafted_shampoo_direction": grafted_shampoo_direction,
    "depthwise_project_residual": depthwise_project_residual,
    "knowledge_graph_ranks": knowledge_graph_ranks,
    "criss_cross_attention": criss_cross_attention,
    "affine_coupling": affine_coupling,
    "linear_blend_skinning": linear_blend_skinning,
    "multi_head_feed_forward": multi_head_feed_forward,
}
