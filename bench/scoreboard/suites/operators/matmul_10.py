"""The data and the peers of the programs in Matmul10.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..comparison import Comparison, Rows, against_torch, f16, f32, normal, on_gpu, program, sized


def linear_rms_norm_input_grad() -> Comparison:
    rows, width, outputs = sized((16384, 1024, 4096), (150, 72, 200))
    grad, w = normal(rows, outputs), normal(outputs, width, scale=outputs**-0.5)
    x, gain = normal(rows, width, scale=2), normal(width)
    inverse_rms = x.float().square().mean(1, keepdim=True).rsqrt()

    def formula(grad: Tensor, w: Tensor, x: Tensor, gain: Tensor, inverse_rms: Tensor) -> Tensor:
        g, normed = (grad @ w).float() * gain, x * inverse_rms
        return (inverse_rms * (g - normed * (g * normed).mean(1, keepdim=True))).bfloat16()

    launch = program("linear_rms_norm_input_grad", grad=grad, w=w, x=x, gain=gain, inverse_rms=inverse_rms)
    return against_torch(launch, formula, grad, w, x, gain, inverse_rms)


def gated_instance_scores() -> Comparison:
    patches, width, hidden = sized((131072, 512, 384), (150, 72, 90))
    x, w = normal(patches, width, dtype=f16), normal(hidden, dtype=f16, scale=hidden**-0.5)
    content, gate = (normal(hidden, width, dtype=f16, scale=width**-0.5) for _ in range(2))

    def formula(x: Tensor, content: Tensor, gate: Tensor, w: Tensor) -> Tensor:
        return (F.linear(x, content).tanh() * F.linear(x, gate).sigmoid()) @ w

    launch = program("gated_instance_scores", x=x, content=content, gate=gate, w=w)
    return against_torch(launch, formula, x, content, gate, w, tolerance=3e-3)


def chebyshev_kan_layer() -> Comparison:
    rows, width, outputs, degrees = sized((16384, 768, 768, 4), (150, 72, 136, 3))
    x, bias = normal(rows, width), normal(outputs)
    w = normal(outputs, degrees, width, scale=(degrees * width) ** -0.5)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        t = x.float().tanh()
        terms = [torch.ones_like(t), t]
        for _ in range(degrees - 1):
            terms.append(2 * t * terms[-1] - terms[-2])
        return F.linear(torch.cat([term.bfloat16() for term in terms[1:]], 1), w.flatten(1), bias)

    return against_torch(program("chebyshev_kan_layer", x=x, w=w, bias=bias), formula, x, w, bias)


def gaussian_mixture_log_density() -> Comparison:
    points, width, components = sized((32768, 128, 64), (150, 24, 7))
    x, whitening = normal(points, width, dtype=f16), normal(components, width, width, dtype=f16, scale=width**-0.5)
    means, offsets = normal(components, width, dtype=f32), normal(components, dtype=f32)

    def formula(x: Tensor, whitening: Tensor, means: Tensor, offsets: Tensor) -> Tensor:
        away = torch.einsum("md,cde->mce", x, whitening) - means
        return (offsets - 0.5 * away.square().sum(2)).logsumexp(1)

    launch = program("gaussian_mixture_log_density", x=x, whitening=whitening, means=means, offsets=offsets)
    return against_torch(launch, formula, x, whitening, means, offsets, tolerance=1e-3)


def net_vlad() -> Comparison:
    batch, places, width, clusters = sized((256, 1200, 512, 64), (3, 150, 72, 13))
    x, centres = normal(batch, places, width), normal(clusters, width, scale=0.1)
    w, bias = normal(clusters, width, scale=width**-0.5), normal(clusters, scale=0.5)

    def formula(x: Tensor, w: Tensor, bias: Tensor, centres: Tensor) -> Tensor:
        shares = F.linear(x, w, bias).softmax(2)
        return F.normalize(shares.mT @ x - shares.sum(1)[..., None] * centres, dim=2)

    return against_torch(program("net_vlad", x=x, w=w, bias=bias, centres=centres), formula, x, w, bias, centres)


def attention_key_value_grads() -> Comparison:
    heads, length, width = sized((128, 1024, 64), (3, 150, 32))
    q, k, v, grad = (normal(heads, length, width) for _ in range(4))
    scale = width**-0.5
    lse = (q.float() @ k.float().mT * scale).logsumexp(2)
    delta = (F.scaled_dot_product_attention(q[None], k[None], v[None])[0].float() * grad).sum(2)

    def formula(q: Tensor, k: Tensor, v: Tensor, grad: Tensor, lse: Tensor, delta: Tensor) -> list[Tensor]:
        weights = ((k @ q.mT).float() * scale - lse[:, None]).exp()
        grad_scores = weights * (v @ grad.mT - delta[:, None]) * scale
        return [grad_scores.bfloat16() @ q, weights.bfloat16() @ grad]

    launch = program("attention_key_value_grads", q=q, k=k, v=v, grad=grad, lse=lse, delta=delta)
    return against_torch(launch, formula, q, k, v, grad, lse, delta)


def neighborhood_attention_2d() -> Comparison:
    heads, rows, columns, width = sized((256, 56, 56, 32), (2, 13, 19, 16))
    q, k, v = (normal(heads, rows, columns, width, dtype=f16) for _ in range(3))

    def near(query: Tensor, key: Tensor, size: int) -> Tensor:
        return (query.clamp(3, size - 4) - key).abs() <= 3

    def visible(b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return near(query // columns, key // columns, rows) & near(query % columns, key % columns, columns)

    blocks = create_block_mask(visible, None, None, rows * columns, rows * columns, device=q.device)
    attend = torch.compile(flex_attention, dynamic=False) if on_gpu() else flex_attention

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(*(t.view(1, heads, -1, width) for t in (q, k, v)), block_mask=blocks).reshape(q.shape)

    return against_torch(program("neighborhood_attention_2d", q=q, k=k, v=v), formula, q, k, v, tolerance=3e-3)


def stick_breaking_attention() -> Comparison:
    heads, length, width = sized((96, 1024, 64), (3, 150, 32))
    # Most scores are negative, or nothing would be left for any but the nearest few keys.
    q, k = normal(heads, length, width) + 0.75, normal(heads, length, width) - 0.75
    v = normal(heads, length, width)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        z = (q @ k.mT).float() * width**-0.5
        spent = F.softplus(z).tril(-1).flip(2).cumsum(2).flip(2)
        return (z - spent).exp().tril(-1).to(v.dtype) @ v

    def in_f32() -> Tensor:
        return formula(q.float(), k.float(), v.float())

    return against_torch(program("stick_breaking_attention", q=q, k=k, v=v), formula, q, k, v, expected=in_f32)


def tensor_train_embedding() -> Comparison:
    count, a, b, c, rank = sized((65536, 200, 220, 250, 32), (75, 5, 7, 9, 16))
    ids, first = torch.randint(a * b * c, (count,)), normal(a, 4, rank, dtype=f16)
    middle, last = (normal(size, rank, n, dtype=f16, scale=rank**-0.5) for size, n in ((b, 4 * rank), (c, 4)))

    def formula(ids: Tensor, first: Tensor, middle: Tensor, last: Tensor) -> Tensor:
        two = first[ids // (b * c)] @ middle[ids // c % b]
        return (two.view(count, 16, rank) @ last[ids % c]).flatten(1)

    launch = program("tensor_train_embedding", ids=ids, first=first, middle=middle, last=last)
    return against_torch(launch, formula, ids, first, middle, last, tolerance=3e-3)


def block_sampled_product_gelu() -> Comparison:
    token_blocks, width, experts, blocks_each = sized((128, 768, 64, 24), (3, 72, 3, 2))
    x, w = normal(token_blocks * 128, width), normal(experts * blocks_each * 128, width, scale=width**-0.5)
    chosen = torch.randint(experts, (token_blocks, 1)).sort(0).values
    rows = torch.arange(token_blocks).repeat_interleave(blocks_each).int()
    columns = (chosen * blocks_each + torch.arange(blocks_each)).flatten().int()

    def formula(x: Tensor, w: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        return F.gelu(x.view(-1, 128, width)[rows] @ w.view(-1, 128, width)[columns].mT)

    launch = program("block_sampled_product_gelu", x=x, w=w, rows=rows, columns=columns)
    return against_torch(launch, formula, x, w, rows, columns)


def low_rank_projected_adam() -> Comparison:
    width, hidden, rank = sized((4096, 11008, 1024), (150, 200, 40))
    w, grad, basis = normal(width, hidden, scale=0.01), normal(width, hidden), normal(width, rank, scale=width**-0.5)
    mean, square, rate = normal(rank, hidden, dtype=f32, scale=0.25), (torch.rand(rank, hidden) + 0.5) / 16, 0.01

    def formula(w: Tensor, grad: Tensor, basis: Tensor, mean: Tensor, square: Tensor) -> list[Tensor]:
        narrow = (basis.T @ grad).float()
        mean, square = mean.lerp(narrow, 0.1), square.lerp(narrow * narrow, 0.001)
        return [torch.addmm(w, basis, (mean / (square.sqrt() + 1e-8)).bfloat16(), alpha=-rate), mean, square]

    launch = program("low_rank_projected_adam", w=w, grad=grad, basis=basis, mean=mean, square=square, rate=rate)
    return against_torch(launch, formula, w, grad, basis, mean, square)


def style_modulated_conv() -> Comparison:
    batch, height, width, channels, filters = sized((8, 64, 64, 512, 512), (2, 5, 70, 24, 40))
    x, w = normal(batch, height, width, channels, dtype=f16), normal(filters, 3, 3, channels, dtype=f16)
    style, noise = normal(batch, channels, dtype=f16), normal(height, width, 1, dtype=f16)
    bias, demodulation = normal(filters, dtype=f16), (style.float() ** 2 @ (w.float() ** 2).sum((1, 2)).T).rsqrt()

    def formula(x: Tensor, w: Tensor, style: Tensor, demodulation: Tensor, noise: Tensor, bias: Tensor) -> Tensor:
        y = F.conv2d((x * style[:, None, None]).permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1)
        return F.leaky_relu(y.permute(0, 2, 3, 1) * demodulation[:, None, None] + noise + bias, 0.2) * 2**0.5

    tensors = {"x": x, "w": w, "style": style, "demodulation": demodulation.half(), "noise": noise, "bias": bias}
    return against_torch(program("style_modulated_conv", **tensors), formula, *tensors.values(), tolerance=3e-3)


ROWS: Rows = {
    "linear_rms_norm_input_grad": linear_rms_norm_input_grad,
    "gated_instance_scores": gated_instance_scores,
    "chebyshev_kan_layer": chebyshev_kan_layer,
    "gaussian_mixture_log_density": gaussian_mixture_log_density,
    "net_vlad": net_vlad,
    "attention_key_value_grads": attention_key_value_grads,
    "neighborhood_attention_2d": neighborhood_attention_2d,
    "stick_breaking_attention": stick_breaking_attention,
    "tensor_train_embedding": tensor_train_embedding,
    "block_sampled_product_gelu": block_sampled_product_gelu,
    "low_rank_projected_adam": low_rank_projected_adam,
    "style_modulated_conv": style_modulated_conv,
}
