"""The data and the peers of the programs in Matmul7.cpp."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, normal, program, sized


def mamba_chunk_scan() -> Comparison:
    chunks, length, heads, width, state = sized((32, 256, 80, 64, 128), (2, 139, 3, 24, 40))
    x, scores = normal(chunks, length, heads, width), normal(chunks, length, length)
    readout, states = normal(chunks, length, state), normal(chunks, heads, width, state, scale=state**-0.5)
    dt = torch.rand(chunks, heads, length) / 10
    decay = (-dt * torch.rand(heads, 1)).cumsum(2)

    def formula(x: Tensor, scores: Tensor, readout: Tensor, states: Tensor, dt: Tensor, decay: Tensor) -> Tensor:
        weights = ((decay[..., None] - decay[:, :, None]).exp() * scores[:, None] * dt[:, :, None]).to(bf16).tril()
        carried = torch.einsum("cln,chpn->clhp", readout, states) * decay.exp().mT[..., None]
        return (carried + torch.einsum("chls,cshp->clhp", weights, x)).to(bf16)

    tensors = {"x": x, "scores": scores, "readout": readout, "states": states, "dt": dt, "decay": decay}
    return against_torch(program("mamba_chunk_scan", **tensors), formula, *tensors.values())


def delta_rule_key_products() -> Comparison:
    chunks, length, heads, width = sized((512, 64, 32, 128), (3, 21, 3, 40))
    k, beta = normal(chunks, length, heads, width, scale=width**-0.5), torch.rand(chunks, length, heads)
    decay = (-torch.rand(chunks, length, heads) / 10).cumsum(1)

    def formula(k: Tensor, beta: Tensor, decay: Tensor) -> Tensor:
        keys, g = k.transpose(1, 2), decay.mT[..., None]
        return ((keys @ keys.mT) * beta.mT[..., None] * (g - g.mT).exp()).tril(-1).transpose(1, 2).contiguous()

    return against_torch(program("delta_rule_key_products", k=k, beta=beta, decay=decay), formula, k, beta, decay)


def relu_linear_attention() -> Comparison:
    q, k, v = (normal(*sized((8, 70, 4096, 32), (2, 3, 151, 24))) for _ in range(3))

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        queries, keys = q.relu(), k.relu()
        return queries @ (keys.mT @ v) / (queries @ keys.sum(2)[..., None] + 1e-6)

    return against_torch(program("relu_linear_attention", q=q, k=k, v=v), formula, q, k, v)


def bucketed_bias_attention() -> Comparison:
    batch, heads, length, width = sized((16, 64, 512, 64), (2, 3, 151, 32))
    q = normal(batch, heads, length, width, scale=width**-0.5)
    k, v, table = normal(batch, heads, length, width), normal(batch, heads, length, width), normal(heads, 32)
    distance = torch.arange(1 - length, length)
    far = (8 + (distance.abs().clamp_min(8) / 8).log() * (8 / math.log(16))).long().clamp_max(15)
    buckets = (torch.where(distance.abs() < 8, distance.abs(), far) + 16 * (distance > 0)).int()

    def formula(q: Tensor, k: Tensor, v: Tensor, buckets: Tensor, table: Tensor) -> Tensor:
        index = torch.arange(length, device=q.device)
        bias = table[:, buckets[index - index[:, None] + length - 1]]
        return F.scaled_dot_product_attention(q, k, v, bias[None], scale=1.0)

    launch = program("bucketed_bias_attention", q=q, k=k, v=v, buckets=buckets, table=table)
    return against_torch(launch, formula, q, k, v, buckets, table)


def grouped_conv_3x3() -> Comparison:
    n, height, width, groups, group = sized((256, 14, 14, 32, 32), (2, 11, 19, 3, 24))
    x = normal(n, height, width, groups * group, dtype=f16)
    w = normal(groups * group, 3, 3, group, dtype=f16, scale=(9 * group) ** -0.5)

    def formula(x: Tensor, w: Tensor) -> Tensor:
        return F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1, groups=groups).permute(0, 2, 3, 1)

    return against_torch(program("grouped_conv_3x3", x=x, w=w), formula, x, w, tolerance=3e-3)


def causal_conv_3d() -> Comparison:
    frames, height, width, channels, filters = sized((5, 64, 128, 256, 256), (4, 5, 19, 24, 40))
    x, bias = normal(frames, height, width, channels), normal(filters)
    w = normal(filters, 3, 3, 3, channels, scale=(27 * channels) ** -0.5)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        padded = F.pad(x, (0, 0, 0, 0, 0, 0, 2, 0))[None]
        y = F.conv3d(padded.permute(0, 4, 1, 2, 3), w.permute(0, 4, 1, 2, 3), bias, padding=(0, 1, 1))
        return y[0].permute(1, 2, 3, 0)

    return against_torch(program("causal_conv_3d", x=x, w=w, bias=bias), formula, x, w, bias)


def expert_weight_grads() -> Comparison:
    tokens, experts, outputs, inputs = sized((8192, 8, 5632, 2048), (301, 3, 136, 72))
    grad, x = normal(tokens, outputs), normal(tokens, inputs)
    counts = torch.multinomial(torch.rand(experts) + 0.3, tokens, True).bincount(minlength=experts).int()
    sizes = counts.tolist()

    def formula(grad: Tensor, x: Tensor) -> Tensor:
        out = x.new_empty(experts, outputs, inputs)
        for expert, (rows, features) in enumerate(zip(grad.split(sizes), x.split(sizes), strict=True)):
            torch.mm(rows.T, features, out=out[expert])
        return out

    return against_torch(program("expert_weight_grads", grad=grad, x=x, counts=counts), formula, grad, x)


def mask_matching_cost() -> Comparison:
    batch, queries, objects, points = sized((64, 200, 40, 12544), (2, 21, 7, 301))
    logits, targets = normal(batch, queries, points, scale=3), (torch.rand(batch, objects, points) < 0.3).to(bf16)

    def formula(logits: Tensor, targets: Tensor) -> Tensor:
        p = logits.sigmoid()
        entropy = (F.softplus(logits).sum(2, keepdim=True, dtype=f32) - logits @ targets.mT) / points
        areas = p.sum(2, keepdim=True, dtype=f32) + targets.sum(2, dtype=f32)[:, None]
        return entropy + 1 - (2 * (p @ targets.mT).float() + 1) / (areas + 1)

    launch = program("mask_matching_cost", logits=logits, targets=targets)
    return against_torch(launch, formula, logits, targets, tolerance=3e-3)


def biaffine_label_scores() -> Comparison:
    batch, length, width, labels = sized((32, 128, 512, 40), (2, 37, 40, 3))
    dependents, heads = normal(batch, length, width), normal(batch, length, width)
    w = normal(labels, width, width, scale=1 / width)

    def formula(dependents: Tensor, heads: Tensor, w: Tensor) -> Tensor:
        return torch.einsum("bxi,lij,byj->blxy", dependents, w, heads)

    launch = program("biaffine_label_scores", dependents=dependents, heads=heads, w=w)
    return against_torch(launch, formula, dependents, heads, w)


def complex_block_mlp() -> Comparison:
    modes, blocks, width = sized((8 * 90 * 91, 8, 96), (151, 3, 24))
    x, threshold = normal(2, modes, blocks, width), 0.1
    first, second = (normal(2, blocks, width, width, scale=width**-0.5) for _ in range(2))

    def layer(x: Tensor, w: Tensor) -> Tensor:
        return torch.stack([x[0] @ w[0] - x[1] @ w[1], x[0] @ w[1] + x[1] @ w[0]])

    def formula(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return F.softshrink(layer(layer(x.transpose(1, 2), first).relu(), second), threshold).transpose(1, 2)

    launch = program("complex_block_mlp", x=x, first=first, second=second, threshold=threshold)
    return against_torch(launch, formula, x, first, second)


def key_importance() -> Comparison:
    batch, heads, window, length, width = sized((4, 32, 64, 8192, 128), (2, 3, 13, 301, 32))
    q, k = normal(batch, heads, window, width), normal(batch, heads, length, width)

    def formula(q: Tensor, k: Tensor) -> Tensor:
        return (q @ k.mT * width**-0.5).softmax(3, dtype=f32).sum(2)

    return against_torch(program("key_importance", q=q, k=k), formula, q, k)


def selected_token_attention() -> Comparison:
    tokens, heads, width, length, count = sized((2048, 64, 128, 32768, 1024), (5, 6, 32, 301, 75))
    q, k, v = normal(tokens, heads, width), normal(length, width), normal(length, width)
    selected = torch.rand(tokens, length).topk(count).indices.int()

    def formula(q: Tensor, k: Tensor, v: Tensor, selected: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q[:, None], k[selected][:, None], v[selected][:, None])[:, 0]

    launch = program("selected_token_attention", q=q, k=k, v=v, selected=selected)
    return against_torch(launch, formula, q, k, v, selected)


ROWS: Rows = {
    "mamba_chunk_scan": mamba_chunk_scan,
    "delta_rule_key_products": delta_rule_key_products,
    "relu_linear_attention": relu_linear_attention,
    "bucketed_bias_attention": bucketed_bias_attention,
    "grouped_conv_3x3": grouped_conv_3x3,
    "causal_conv_3d": causal_conv_3d,
    "expert_weight_grads": expert_weight_grads,
    "mask_matching_cost": mask_matching_cost,
    "biaffine_label_scores": biaffine_label_scores,
    "complex_block_mlp": complex_block_mlp,
    "key_importance": key_importance,
    "selected_token_attention": selected_token_attention,
}
