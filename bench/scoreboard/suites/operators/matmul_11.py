"""The data and the peers of the programs in Matmul11.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f32, normal, program, sized


def linear_double_mish() -> Comparison:
    rows, width, outputs = sized((1024, 8192, 8192), (150, 72, 141))
    x, w, bias = normal(rows, width), normal(outputs, width, scale=width**-0.5), normal(outputs)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.mish(F.mish(F.linear(x, w, bias)))

    return against_torch(program("linear_double_mish", x=x, w=w, bias=bias), formula, x, w, bias)


def linear_mean_gelu_residual() -> Comparison:
    rows, width, outputs = sized((2048, 8192, 8192), (150, 72, 141))
    # A part that all the rows share keeps the mean from vanishing beside the residual.
    w = normal(outputs, width, scale=width**-0.5) + normal(width, scale=width**-0.5)
    x, bias, offset = normal(rows, width), normal(outputs), normal(outputs)

    def formula(x: Tensor, w: Tensor, bias: Tensor, offset: Tensor) -> Tensor:
        return F.gelu((F.linear(x, w, bias) - offset).mean(1, keepdim=True)) + x

    launch = program("linear_mean_gelu_residual", x=x, w=w, bias=bias, offset=offset)
    return against_torch(launch, formula, x, w, bias, offset)


def learned_augmented_residual() -> Comparison:
    rows, width, rank = sized((32768, 2048, 64), (150, 200, 24))
    x, gain = normal(rows, width), normal(width)
    left, right = normal(rank, width, scale=width**-0.5), normal(width, rank, scale=rank**-0.5)

    def formula(x: Tensor, left: Tensor, right: Tensor, gain: Tensor) -> Tensor:
        return x + F.rms_norm(F.linear(F.linear(x, left), right), (width,), gain, 1e-6)

    launch = program("learned_augmented_residual", x=x, left=left, right=right, gain=gain)
    return against_torch(launch, formula, x, left, right, gain)


def per_layer_embedding_gate() -> Comparison:
    rows, width, narrow, vocabulary = sized((32768, 2048, 256, 262144), (150, 136, 40, 301))
    x, tokens, table = normal(rows, width), torch.randint(vocabulary, (rows,)), normal(vocabulary, narrow)
    gate, up = normal(narrow, width, scale=width**-0.5), normal(width, narrow, scale=narrow**-0.5)

    def formula(x: Tensor, tokens: Tensor, table: Tensor, gate: Tensor, up: Tensor) -> Tensor:
        return F.linear(F.gelu(F.linear(x, gate), approximate="tanh") * F.embedding(tokens, table), up)

    launch = program("per_layer_embedding_gate", x=x, tokens=tokens, table=table, gate=gate, up=up)
    return against_torch(launch, formula, x, tokens, table, gate, up)


def multiscale_retention() -> Comparison:
    batch, heads, length, width = sized((4, 16, 2048, 128), (2, 3, 203, 32))
    q, k, v = (normal(batch, heads, length, width) for _ in range(3))
    log_decay = torch.log1p(-torch.exp2(-5.0 - torch.arange(heads)))

    def formula(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor) -> Tensor:
        index = torch.arange(length, device=q.device)
        behind = index[:, None] - index
        decay = torch.where(behind >= 0, (log_decay[:, None, None] * behind).exp() * width**-0.5, 0)
        return F.rms_norm((q @ k.mT * decay.to(bf16)) @ v, (width,), eps=1e-6)

    launch = program("multiscale_retention", q=q, k=k, v=v, log_decay=log_decay)
    return against_torch(launch, formula, q, k, v, log_decay)


def linformer_attention() -> Comparison:
    batch, heads, length, width, rank = sized((16, 12, 4096, 64, 256), (2, 3, 150, 32, 40))
    q, k, v = (normal(batch, heads, length, width) for _ in range(3))
    key_mix, value_mix = (normal(rank, length, scale=length**-0.5) for _ in range(2))

    def formula(q: Tensor, k: Tensor, v: Tensor, key_mix: Tensor, value_mix: Tensor) -> Tensor:
        keys, values = (mix.expand(batch, heads, -1, -1) @ x for mix, x in ((key_mix, k), (value_mix, v)))
        return F.scaled_dot_product_attention(q, keys, values)

    launch = program("linformer_attention", q=q, k=k, v=v, key_mix=key_mix, value_mix=value_mix)
    return against_torch(launch, formula, q, k, v, key_mix, value_mix)


def causal_attention_query_grads() -> Comparison:
    batch, heads, length, width = sized((1, 32, 2048, 128), (2, 3, 203, 32))
    q, k, v, grad = (normal(batch, heads, length, width) for _ in range(4))
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def causal_scores(q: Tensor, k: Tensor) -> Tensor:
        index = torch.arange(length, device=q.device)
        return torch.where(index[:, None] >= index, (q @ k.mT).float() * width**-0.5, -torch.inf)

    log_total = causal_scores(q, k).logsumexp(-1)

    def formula(q: Tensor, k: Tensor, v: Tensor, mixed: Tensor, grad: Tensor, log_total: Tensor) -> Tensor:
        weights = (causal_scores(q, k) - log_total[..., None]).exp()
        delta = (grad.float() * mixed).sum(-1, keepdim=True)
        return (weights * (grad @ v.mT - delta)).to(bf16) @ k * width**-0.5

    launch = program("causal_attention_query_grads", q=q, k=k, v=v, mixed=mixed, grad=grad, log_total=log_total)
    return against_torch(launch, formula, q, k, v, mixed, grad, log_total)


def spatial_gating_unit() -> Comparison:
    batch, tokens, channels = sized((128, 196, 1536), (3, 49, 136))
    x, gain, shift = normal(batch, tokens, 2 * channels), normal(channels), normal(channels)
    w, bias = normal(tokens, tokens, scale=tokens**-0.5), normal(tokens, 1)

    def formula(x: Tensor, gain: Tensor, shift: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        u, v = x.chunk(2, -1)
        return u * torch.baddbmm(bias, w.expand(batch, -1, -1), F.layer_norm(v, (channels,), gain, shift))

    launch = program("spatial_gating_unit", x=x, gain=gain, shift=shift, w=w, bias=bias)
    return against_torch(launch, formula, x, gain, shift, w, bias)


def jagged_dense_product_add() -> Comparison:
    batch, longest, width, outputs = sized((256, 1024, 512, 512), (5, 203, 72, 136))
    lengths = torch.randint(1, longest + 1, (batch,))
    offsets, owners = F.pad(lengths.cumsum(0), (1, 0)).int(), torch.repeat_interleave(lengths)
    x, bias = normal(len(owners), width), normal(batch, outputs)
    dense = normal(batch, width, outputs, scale=width**-0.5)

    def formula(x: Tensor, dense: Tensor, bias: Tensor, ends: Tensor, owners: Tensor) -> Tensor:
        return torch._grouped_mm(x, dense, ends) + bias[owners]

    launch = program("jagged_dense_product_add", x=x, dense=dense, bias=bias, offsets=offsets)
    return against_torch(launch, formula, x, dense, bias, offsets[1:].clone(), owners)


def barlow_twins_loss() -> Comparison:
    batch, width = sized((2048, 8192), (75, 200))
    a = normal(batch, width)
    b, redundancy = a + normal(batch, width, scale=2), 0.0051

    def formula(a: Tensor, b: Tensor) -> Tensor:
        left, right = (F.batch_norm(x, None, None, training=True) for x in (a, b))
        c = (left.T @ right).to(f32) / batch
        index = torch.arange(width, device=a.device)
        return torch.where(index[:, None] == index, (c - 1).square(), redundancy * c.square()).sum()

    return against_torch(program("barlow_twins_loss", a=a, b=b, redundancy=redundancy), formula, a, b)


def jump_relu_encoder() -> Comparison:
    rows, width, features = sized((4096, 2304, 16384), (150, 72, 301))
    x, w = normal(rows, width), normal(width, features, scale=width**-0.5)
    bias, threshold = normal(features, scale=0.1), (2 + torch.rand(features)).to(bf16)

    def formula(x: Tensor, w: Tensor, bias: Tensor, threshold: Tensor) -> list[Tensor]:
        y = torch.addmm(bias, x, w)
        fires = y > threshold
        return [torch.where(fires, y, 0), fires.sum(1, dtype=torch.int32)]

    # Rounding to bf16 first would move some features across the jump.
    def unrounded() -> list[Tensor]:
        return formula(x.float(), w.float(), bias.float(), threshold)

    launch = program("jump_relu_encoder", x=x, w=w, bias=bias, threshold=threshold)
    return against_torch(launch, formula, x, w, bias, threshold, expected=unrounded)


def compressed_interaction() -> Comparison:
    rows, count, maps, outputs = sized((4096 * 10, 39, 200, 200), (150, 7, 40, 136))
    fields, hidden, bias = normal(rows, count), normal(rows, maps), normal(outputs)
    w = normal(outputs, count, maps, scale=(count * maps) ** -0.5)

    def formula(fields: Tensor, hidden: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.linear((fields[:, :, None] * hidden[:, None]).flatten(1), w.flatten(1), bias).relu()

    launch = program("compressed_interaction", fields=fields, hidden=hidden, w=w, bias=bias)
    return against_torch(launch, formula, fields, hidden, w, bias)


ROWS: Rows = {
    "linear_double_mish": linear_double_mish,
    "linear_mean_gelu_residual": linear_mean_gelu_residual,
    "learned_augmented_residual": learned_augmented_residual,
    "per_layer_embedding_gate": per_layer_embedding_gate,
    "multiscale_retention": multiscale_retention,
    "linformer_attention": linformer_attention,
    "causal_attention_query_grads": causal_attention_query_grads,
    "spatial_gating_unit": spatial_gating_unit,
    "jagged_dense_product_add": jagged_dense_product_add,
    "barlow_twins_loss": barlow_twins_loss,
    "jump_relu_encoder": jump_relu_encoder,
    "compressed_interaction": compressed_interaction,
}
