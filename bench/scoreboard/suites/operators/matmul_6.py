"""The data and the peers of the programs in Matmul6.cpp."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, normal, on_gpu, program, sized


def rwkv_decay_projection() -> Comparison:
    rows, width, rank = sized((32768, 2560, 96), (150, 200, 24))
    x, base = normal(rows, width), normal(width)
    down, up = normal(width, rank, scale=width**-0.5), normal(rank, width, scale=2 * rank**-0.5)

    def formula(x: Tensor, down: Tensor, up: Tensor, base: Tensor) -> Tensor:
        return -math.exp(-0.5) * torch.addmm(base, (x @ down).tanh(), up).sigmoid()

    return against_torch(program("rwkv_decay_projection", x=x, down=down, up=up, base=base), formula, x, down, up, base)


def linear_l2_normalize() -> Comparison:
    rows, width, features = sized((65536, 2048, 256), (150, 72, 41))
    x, w, bias = normal(rows, width), normal(features, width, scale=width**-0.5), normal(features)
    launch = program("linear_l2_normalize", x=x, w=w, bias=bias)
    return against_torch(launch, lambda x, w, bias: F.normalize(F.linear(x, w, bias)), x, w, bias)


def mamba_chunk_state() -> Comparison:
    chunks, length, heads, width, state = sized((64, 256, 80, 64, 128), (3, 75, 3, 24, 40))
    x, b = normal(chunks, length, heads, width), normal(chunks, length, state)
    dt = torch.rand(chunks, heads, length) / 10
    decay = (-dt * torch.rand(heads, 1)).cumsum(2)

    def formula(x: Tensor, b: Tensor, dt: Tensor, decay: Tensor) -> Tensor:
        weight = (decay[..., -1:] - decay).exp() * dt
        return torch.einsum("clhp,cln->chpn", (x * weight.mT[..., None]).to(bf16), b).float()

    return against_torch(program("mamba_chunk_state", x=x, b=b, dt=dt, decay=decay), formula, x, b, dt, decay)


def attention_with_sinks() -> Comparison:
    batch, heads, groups, length, width = sized((1, 64, 8, 4096, 64), (2, 4, 2, 203, 32))
    q, sinks = normal(batch, heads, length, width), normal(heads, dtype=f32) + 3
    k, v = normal(batch, groups, length, width), normal(batch, groups, length, width)
    blocks = create_block_mask(lambda b, h, query, key: query >= key, None, None, length, length, device=q.device)
    attend = torch.compile(flex_attention, dynamic=False) if on_gpu() else flex_attention

    def formula(q: Tensor, k: Tensor, v: Tensor, sinks: Tensor) -> Tensor:
        mixed, extra = attend(q, k, v, block_mask=blocks, enable_gqa=True, return_aux=AuxRequest(lse=True))
        return (mixed * (extra.lse - sinks[:, None]).sigmoid()[..., None]).to(bf16)

    return against_torch(program("attention_with_sinks", q=q, k=k, v=v, sinks=sinks), formula, q, k, v, sinks)


def latent_attention_decode() -> Comparison:
    batch, heads, length, width, rope = sized((64, 128, 4096, 512, 64), (2, 5, 151, 48, 16))
    q, q_rope = normal(batch, heads, width), normal(batch, heads, rope)
    cache, k_rope = normal(batch, length, width), normal(batch, length, rope)
    scale = (width + rope) ** -0.5

    def formula(q: Tensor, q_rope: Tensor, cache: Tensor, k_rope: Tensor) -> Tensor:
        return torch.baddbmm(q_rope @ k_rope.mT, q, cache.mT, beta=scale, alpha=scale).softmax(2) @ cache

    launch = program("latent_attention_decode", q=q, q_rope=q_rope, cache=cache, k_rope=k_rope, scale=scale)
    return against_torch(launch, formula, q, q_rope, cache, k_rope)


def packed_encoder_attention() -> Comparison:
    heads, length, width, documents = sized((16, 16384, 64, 24), (2, 401, 32, 4))
    q, k, v = (normal(heads, length, width) for _ in range(3))
    ends = F.pad(torch.randperm(length - 1)[: documents - 1].sort().values + 1, (0, 1), value=length)
    owner = torch.bucketize(torch.arange(length), ends, right=True)

    def visible(b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return owner[query] == owner[key]

    blocks = create_block_mask(visible, None, None, length, length, device=q.device)
    attend = torch.compile(flex_attention, dynamic=False) if on_gpu() else flex_attention

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(q[None], k[None], v[None], block_mask=blocks)[0]

    launch = program("packed_encoder_attention", q=q, k=k, v=v, offsets=F.pad(ends, (1, 0)).int())
    return against_torch(launch, formula, q, k, v)


def dot_interaction() -> Comparison:
    batch, features, width = sized((65536, 27, 128), (11, 7, 24))
    x = normal(batch, features, width, dtype=f16)
    rows, columns = torch.tril_indices(features, features, -1)
    pairs = rows * features + columns
    launch = program("dot_interaction", x=x, pairs=pairs)
    return against_torch(launch, lambda x, pairs: (x @ x.mT).flatten(1)[:, pairs], x, pairs, tolerance=1e-3)


def conv_3x3_relu_max_pool() -> Comparison:
    n, height, width, channels, filters = sized((32, 112, 112, 128, 128), (2, 11, 19, 24, 40))
    x, bias = normal(n, height, width, channels, dtype=f16), normal(filters, dtype=f16)
    w = normal(filters, 3, 3, channels, dtype=f16, scale=(9 * channels) ** -0.5)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        y = F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), bias, padding=1)
        return F.max_pool2d(y.relu(), 2).permute(0, 2, 3, 1)

    return against_torch(program("conv_3x3_relu_max_pool", x=x, w=w, bias=bias), formula, x, w, bias, tolerance=3e-3)


def linear_rotary_embedding() -> Comparison:
    rows, width, heads, half = sized((8192, 4096, 32, 64), (150, 72, 3, 24))
    x, w = normal(rows, width), normal(heads * 2 * half, width, scale=width**-0.5)
    angles = torch.arange(rows)[:, None] * 500000 ** (-torch.arange(half) / half)
    cosines, sines = angles.cos(), angles.sin()

    def formula(x: Tensor, w: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        low, high = F.linear(x, w).view(rows, heads, -1).chunk(2, 2)
        c, s = cosines[:, None], sines[:, None]
        return torch.cat([low * c - high * s, high * c + low * s], 2).to(bf16).flatten(1)

    launch = program("linear_rotary_embedding", x=x, w=w, cosines=cosines, sines=sines)
    return against_torch(launch, formula, x, w, cosines, sines)


def lstm_cell() -> Comparison:
    batch, inputs, hidden = sized((8192, 1024, 1024), (150, 40, 72))
    x, bias = normal(batch, inputs, dtype=f16), normal(4, hidden, dtype=f16)
    h, c = normal(batch, hidden, dtype=f16), normal(batch, hidden, dtype=f16)
    w_x, w_h = (normal(4, hidden, width, dtype=f16, scale=width**-0.5) for width in (inputs, hidden))

    def formula(x: Tensor, h: Tensor, c: Tensor, w_x: Tensor, w_h: Tensor, bias: Tensor) -> list[Tensor]:
        gates = torch.addmm(F.linear(x, w_x.flatten(0, 1), bias.flatten()), h, w_h.flatten(0, 1).T)
        i, f, g, o = gates.chunk(4, 1)
        cell = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return [o.sigmoid() * cell.tanh(), cell]

    launch = program("lstm_cell", x=x, h=h, c=c, w_x=w_x, w_h=w_h, bias=bias)
    return against_torch(launch, formula, x, h, c, w_x, w_h, bias, tolerance=3e-3)


def graph_edge_update() -> Comparison:
    count, vertices, width = sized((81900, 10242, 512), (151, 37, 40))
    edges, nodes = normal(count, width), normal(vertices, width)
    senders, receivers = torch.randint(vertices, (count,)), torch.randint(vertices, (count,)).sort().values
    w, bias = normal(3, width, width, scale=(3 * width) ** -0.5), normal(width)

    def formula(edges: Tensor, nodes: Tensor, senders: Tensor, receivers: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.silu(torch.addmm(bias, torch.cat([edges, nodes[senders], nodes[receivers]], 1), w.flatten(0, 1)))

    tensors = {"edges": edges, "nodes": nodes, "senders": senders, "receivers": receivers, "w": w, "bias": bias}
    return against_torch(program("graph_edge_update", **tensors), formula, *tensors.values())


def log_mel_spectrogram() -> Comparison:
    batch, frames, bins, mels = sized((64, 3000, 201, 128), (2, 151, 41, 20))
    spectrum, filters = normal(batch, frames, bins, 2, dtype=f32), (torch.rand(mels, bins) ** 8).bfloat16()

    def formula(spectrum: Tensor, filters: Tensor) -> Tensor:
        return (filters @ spectrum.square().sum(3).to(bf16).mT).clamp_min(1e-10).log10()

    return against_torch(program("log_mel_spectrogram", spectrum=spectrum, filters=filters), formula, spectrum, filters)


ROWS: Rows = {
    "rwkv_decay_projection": rwkv_decay_projection,
    "linear_l2_normalize": linear_l2_normalize,
    "mamba_chunk_state": mamba_chunk_state,
    "attention_with_sinks": attention_with_sinks,
    "latent_attention_decode": latent_attention_decode,
    "packed_encoder_attention": packed_encoder_attention,
    "dot_interaction": dot_interaction,
    "conv_3x3_relu_max_pool": conv_3x3_relu_max_pool,
    "linear_rotary_embedding": linear_rotary_embedding,
    "lstm_cell": lstm_cell,
    "graph_edge_update": graph_edge_update,
    "log_mel_spectrogram": log_mel_spectrogram,
}
