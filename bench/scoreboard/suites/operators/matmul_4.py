"""The data and the peers of the programs in Matmul4.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, fp8, normal, on_gpu, program, sized


def radiance_field_mlp() -> Comparison:
    rows, features, width, outputs = sized((1 << 19, 64, 128, 16), (150, 24, 48, 5))
    x, first = normal(rows, features, dtype=f16), normal(width, features, dtype=f16, scale=features**-0.5)
    hidden = normal(3, width, width, dtype=f16, scale=(2 / width) ** 0.5)
    last = normal(outputs, width, dtype=f16, scale=width**-0.5)

    def formula(x: Tensor, first: Tensor, hidden: Tensor, last: Tensor) -> Tensor:
        h = F.linear(x, first).relu()
        for w in hidden.unbind():
            h = F.linear(h, w).relu()
        return F.linear(h, last)

    launch = program("radiance_field_mlp", x=x, first=first, hidden=hidden, last=last)
    return against_torch(launch, formula, x, first, hidden, last, tolerance=3e-3)


def low_rank_cross_layer() -> Comparison:
    batch, width, rank = sized((16384, 3456, 512), (150, 200, 40))
    x0, x, bias = normal(batch, width), normal(batch, width), normal(width)
    down, up = normal(rank, width, scale=width**-0.5), normal(width, rank, scale=rank**-0.5)

    def formula(x0: Tensor, x: Tensor, down: Tensor, up: Tensor, bias: Tensor) -> Tensor:
        return torch.addcmul(x, x0, F.linear(F.linear(x, down), up, bias))

    launch = program("low_rank_cross_layer", x0=x0, x=x, down=down, up=up, bias=bias)
    return against_torch(launch, formula, x0, x, down, up, bias)


def linear_head_rms_norm() -> Comparison:
    rows, width, heads, head = sized((8192, 2560, 32, 128), (150, 72, 3, 48))
    x, w, gain = normal(rows, width), normal(heads * head, width, scale=0.05), normal(head)

    def formula(x: Tensor, w: Tensor, gain: Tensor) -> Tensor:
        return F.rms_norm(F.linear(x, w).view(rows, heads, head), (head,), gain, 1e-6).flatten(1)

    return against_torch(program("linear_head_rms_norm", x=x, w=w, gain=gain), formula, x, w, gain)


def pairwise_sigmoid_loss() -> Comparison:
    count, width = sized((8192, 1152), (150, 72))
    images, texts = (F.normalize(normal(count, width, dtype=f32)).bfloat16() for _ in range(2))
    scale, bias = 40.0, -10.0

    def formula(images: Tensor, texts: Tensor) -> Tensor:
        logits = (images @ texts.T).float() * scale + bias
        index = torch.arange(count, device=images.device)
        return -F.logsigmoid(torch.where(index[:, None] == index, logits, -logits)).sum(1)

    launch = program("pairwise_sigmoid_loss", images=images, texts=texts, scale=scale, bias=bias)
    return against_torch(launch, formula, images, texts)


def batch_norm_relu_pointwise_conv() -> Comparison:
    n, channels, filters, height, width = sized((128, 768, 384, 28, 28), (2, 72, 40, 11, 13))
    x, w = normal(n, channels, height, width, dtype=f16), normal(filters, channels, dtype=f16, scale=channels**-0.5)
    scale, shift = normal(channels, 1, dtype=f16), normal(channels, 1, dtype=f16)

    def formula(x: Tensor, w: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        active = torch.addcmul(shift, x.flatten(2), scale).relu()
        return torch.bmm(w.expand(n, -1, -1), active).view(n, filters, height, width)

    launch = program("batch_norm_relu_pointwise_conv", x=x, w=w, scale=scale, shift=shift)
    return against_torch(launch, formula, x, w, scale, shift, tolerance=3e-3)


def sliding_window_softcap_attention() -> Comparison:
    batch, heads, groups, length, width, window = sized((1, 32, 16, 8192, 128, 1024), (1, 4, 2, 300, 32, 70))
    q = normal(batch, heads, length, width, scale=8)
    k, v = normal(batch, groups, length, width), normal(batch, groups, length, width)

    def visible(b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (query >= key) & (query - key < window)

    def capped(score: Tensor, b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return 50 * torch.tanh(score * (1 / 50))

    blocks = create_block_mask(visible, None, None, length, length, device=q.device)
    attend = torch.compile(flex_attention, dynamic=False) if on_gpu() else flex_attention

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(q, k, v, score_mod=capped, block_mask=blocks, enable_gqa=True)

    return against_torch(program("sliding_window_softcap_attention", q=q, k=k, v=v, window=window), formula, q, k, v)


def gated_triangle_attention() -> Comparison:
    rows, length, heads, width = sized((384, 384, 4, 32), (3, 75, 2, 16))
    q, k, v, gate = (normal(rows, length, heads, width) for _ in range(4))
    bias = normal(heads, length, length)

    def formula(q: Tensor, k: Tensor, v: Tensor, gate: Tensor, bias: Tensor) -> Tensor:
        mixed = F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), bias[None])
        return gate.sigmoid() * mixed.transpose(1, 2)

    launch = program("gated_triangle_attention", q=q, k=k, v=v, gate=gate, bias=bias)
    return against_torch(launch, formula, q, k, v, gate, bias)


def sampled_softmax_logits() -> Comparison:
    rows, width, vocabulary, count = sized((8192, 1024, 250002, 8192), (150, 72, 301, 140))
    x, table, bias = normal(rows, width), normal(vocabulary, width, scale=width**-0.5), normal(vocabulary)
    samples = torch.randint(vocabulary, (count,))

    def formula(x: Tensor, table: Tensor, bias: Tensor, samples: Tensor) -> Tensor:
        return F.linear(x, F.embedding(samples, table), bias[samples])

    launch = program("sampled_softmax_logits", x=x, table=table, bias=bias, samples=samples)
    return against_torch(launch, formula, x, table, bias, samples)


def outer_product_mean() -> Comparison:
    sequences, residues, channels, width = sized((512, 256, 32, 128), (21, 10, 8, 24))
    a, b = normal(sequences, residues, channels), normal(sequences, residues, channels)
    w, bias = normal(width, channels * channels, scale=sequences**0.5 / channels), normal(width)

    def formula(a: Tensor, b: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        outer = torch.einsum("sic,sjd->ijcd", a, b).reshape(residues * residues, -1)
        return torch.addmm(bias, outer, w.T, alpha=1 / sequences).view(residues, residues, width)

    return against_torch(program("outer_product_mean", a=a, b=b, w=w, bias=bias), formula, a, b, w, bias)


def down_projection_swiglu_backward() -> Comparison:
    rows, width, hidden = sized((8192, 2048, 8192), (150, 72, 200))
    grad, w = normal(rows, width), normal(width, hidden, scale=width**-0.5)
    gate, up = normal(rows, hidden), normal(rows, hidden)

    def formula(grad: Tensor, w: Tensor, gate: Tensor, up: Tensor) -> list[Tensor]:
        grad_hidden = grad @ w
        return [torch.ops.aten.silu_backward(grad_hidden * up, gate), grad_hidden * F.silu(gate)]

    launch = program("down_projection_swiglu_backward", grad=grad, w=w, gate=gate, up=up)
    return against_torch(launch, formula, grad, w, gate, up)


def fp8_squared_relu_requantize() -> Comparison:
    rows, width, hidden = sized((8192, 3072, 9216), (150, 80, 144))
    x, w = normal(rows, width, dtype=fp8, scale=16), normal(hidden, width, dtype=fp8, scale=16)
    x_scale, w_scale, out_gain = torch.tensor([1 / 16]), torch.tensor([width**-0.5 / 16]), torch.tensor([12.0])

    def requantize(y: Tensor, out_gain: Tensor) -> Tensor:
        return (y.float().relu().square() * out_gain).clamp_max(448).to(fp8)

    def formula(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor, out_gain: Tensor) -> Tensor:
        return requantize(torch._scaled_mm(x, w.T, x_scale, w_scale, out_dtype=bf16), out_gain)

    def rounded_once() -> Tensor:
        return requantize(x.float() @ w.float().T * (x_scale * w_scale), out_gain)

    launch = program("fp8_squared_relu_requantize", x=x, w=w, x_scale=x_scale, w_scale=w_scale, out_gain=out_gain)
    return against_torch(launch, formula, x, w, x_scale, w_scale, out_gain, tolerance=2e-2, expected=rounded_once)


def strided_conv1d_gelu() -> Comparison:
    batch, length, channels, filters = sized((16, 12000, 512, 512), (2, 300, 24, 40))
    x, bias = normal(batch, length, channels), normal(filters)
    w = normal(filters, 3, channels, scale=(3 * channels) ** -0.5)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        # Only conv2d takes channels-last data without a copy.
        y = F.conv2d(x[:, None].permute(0, 3, 1, 2), w[:, None].permute(0, 3, 1, 2), bias, stride=(1, 2))
        return F.gelu(y).permute(0, 2, 3, 1).squeeze(1)

    return against_torch(program("strided_conv1d_gelu", x=x, w=w, bias=bias), formula, x, w, bias)


ROWS: Rows = {
    "radiance_field_mlp": radiance_field_mlp,
    "low_rank_cross_layer": low_rank_cross_layer,
    "linear_head_rms_norm": linear_head_rms_norm,
    "pairwise_sigmoid_loss": pairwise_sigmoid_loss,
    "batch_norm_relu_pointwise_conv": batch_norm_relu_pointwise_conv,
    "sliding_window_softcap_attention": sliding_window_softcap_attention,
    "gated_triangle_attention": gated_triangle_attention,
    "sampled_softmax_logits": sampled_softmax_logits,
    "outer_product_mean": outer_product_mean,
    "down_projection_swiglu_backward": down_projection_swiglu_backward,
    "fp8_squared_relu_requantize": fp8_squared_relu_requantize,
    "strided_conv1d_gelu": strided_conv1d_gelu,
}
