"""The data and the peers of the programs in Matmul9.cpp."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, f16, f32, fp8, normal, program, sized


def gru_cell() -> Comparison:
    batch, features, width = sized((8192, 1024, 1024), (150, 40, 72))
    x, h = normal(batch, features, dtype=f16), normal(batch, width, dtype=f16)
    wx, wh = (normal(3, width, size, dtype=f16, scale=size**-0.5) for size in (features, width))
    bx, bh = normal(3, width, dtype=f16), normal(3, width, dtype=f16)

    def formula(x: Tensor, h: Tensor, wx: Tensor, wh: Tensor, bx: Tensor, bh: Tensor) -> Tensor:
        return torch.gru_cell(x, h, wx.flatten(0, 1), wh.flatten(0, 1), bx.flatten(), bh.flatten())

    launch = program("gru_cell", x=x, h=h, wx=wx, wh=wh, bx=bx, bh=bh)
    return against_torch(launch, formula, x, h, wx, wh, bx, bh, tolerance=3e-3)


def low_rank_hadamard_merge() -> Comparison:
    outputs, width, rank = sized((21504, 3072, 32), (150, 200, 24))
    w, alpha = normal(outputs, width), 0.5
    up1, up2 = normal(outputs, rank), normal(outputs, rank)
    down1, down2 = normal(rank, width, scale=rank**-0.5), normal(rank, width, scale=rank**-0.5)

    def formula(w: Tensor, up1: Tensor, down1: Tensor, up2: Tensor, down2: Tensor) -> Tensor:
        return torch.addcmul(w, up1 @ down1, up2 @ down2, value=alpha)

    launch = program("low_rank_hadamard_merge", w=w, up1=up1, down1=down1, up2=up2, down2=down2, alpha=alpha)
    return against_torch(launch, formula, w, up1, down1, up2, down2)


def linear_distillation_loss() -> Comparison:
    rows, narrow, wide, vocabulary = sized((1024, 576, 2048, 49152), (150, 40, 72, 301))
    student, student_head = normal(rows, narrow), normal(vocabulary, narrow, scale=2 * narrow**-0.5)
    teacher, teacher_head = normal(rows, wide), normal(vocabulary, wide, scale=2 * wide**-0.5)
    temperature = 2.0

    def formula(student: Tensor, student_head: Tensor, teacher: Tensor, teacher_head: Tensor) -> Tensor:
        found = (F.linear(student, student_head).float() / temperature).log_softmax(1)
        wanted = (F.linear(teacher, teacher_head).float() / temperature).log_softmax(1)
        return F.kl_div(found, wanted, reduction="none", log_target=True).sum(1)

    tensors = {"student": student, "student_head": student_head, "teacher": teacher, "teacher_head": teacher_head}
    launch = program("linear_distillation_loss", **tensors, temperature=temperature)
    return against_torch(launch, formula, *tensors.values())


def linear_dgelu_bias_grad() -> Comparison:
    rows, width, hidden = sized((16384, 1024, 4096), (150, 72, 200))
    grad, w, before = normal(rows, width), normal(width, hidden, scale=width**-0.5), normal(rows, hidden)

    def formula(grad: Tensor, w: Tensor, before: Tensor) -> list[Tensor]:
        grad_before = torch.ops.aten.gelu_backward(grad @ w, before, approximate="tanh")
        return [grad_before, grad_before.sum(0, dtype=f32)]

    return against_torch(program("linear_dgelu_bias_grad", grad=grad, w=w, before=before), formula, grad, w, before)


def triangle_multiplication_norm() -> Comparison:
    residues, channels = sized((512, 128), (37, 24))
    a, b = normal(residues, residues, channels), normal(residues, residues, channels)
    gain, bias = normal(channels), normal(channels)

    def formula(a: Tensor, b: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(torch.einsum("ikc,jkc->ijc", a, b), (channels,), gain, bias)

    launch = program("triangle_multiplication_norm", a=a, b=b, gain=gain, bias=bias)
    return against_torch(launch, formula, a, b, gain, bias)


def cross_covariance_attention() -> Comparison:
    batch, length, heads, width = sized((64, 2304, 8, 48), (2, 150, 3, 24))
    q, k, v = (normal(batch, length, heads, width) for _ in range(3))
    # The cosines of random channels are small, and would otherwise give an even mixture.
    temperature = (torch.rand(heads) + 0.5) * length**0.5

    def formula(q: Tensor, k: Tensor, v: Tensor, temperature: Tensor) -> Tensor:
        cosines = torch.einsum("bthc,bthd->bhcd", F.normalize(q, dim=1), F.normalize(k, dim=1))
        return torch.einsum("bhcd,bthd->bthc", (cosines * temperature[:, None, None]).softmax(3).to(v.dtype), v)

    launch = program("cross_covariance_attention", q=q, k=k, v=v, temperature=temperature)
    return against_torch(launch, formula, q, k, v, temperature)


def decomposed_position_attention() -> Comparison:
    heads, rows, columns, width = sized((16, 64, 64, 80), (2, 11, 14, 24))
    q, k, v = (normal(heads, rows * columns, width) for _ in range(3))
    by_row, by_column = normal(heads, rows * columns, rows), normal(heads, rows * columns, columns)

    def formula(q: Tensor, k: Tensor, v: Tensor, by_row: Tensor, by_column: Tensor) -> Tensor:
        bias = (by_row[..., None] + by_column[:, :, None]).flatten(2)
        return F.scaled_dot_product_attention(q[None], k[None], v[None], bias[None])[0]

    launch = program("decomposed_position_attention", q=q, k=k, v=v, by_row=by_row, by_column=by_column)
    return against_torch(launch, formula, q, k, v, by_row, by_column)


def paged_fp8_cache_attention() -> Comparison:
    batch, groups, heads, width, count, slots = sized((48, 8, 8, 128, 64, 64), (3, 2, 5, 32, 7, 16))
    q, k_scale, v_scale = normal(batch, groups, heads, width), 1 / 16, 1 / 32
    k, v = (normal(batch * count, slots, groups, width, dtype=fp8, scale=16) for _ in range(2))
    pages = torch.randperm(batch * count, dtype=torch.int32).view(batch, count)
    lengths = torch.randint(count * slots // 2, count * slots + 1, (batch,), dtype=torch.int32)

    def formula(q: Tensor, k: Tensor, v: Tensor, pages: Tensor, lengths: Tensor) -> Tensor:
        keys, values = (cache[pages].to(q.dtype).flatten(1, 2).transpose(1, 2) for cache in (k, v))
        visible = torch.arange(count * slots, device=q.device) < lengths[:, None, None, None]
        return F.scaled_dot_product_attention(q, keys, values, visible, scale=k_scale * width**-0.5) * v_scale

    tensors = {"q": q, "k": k, "v": v, "pages": pages, "lengths": lengths}
    launch = program("paged_fp8_cache_attention", **tensors, k_scale=k_scale, v_scale=v_scale)
    return against_torch(launch, formula, *tensors.values())


def expert_choice_down_scatter() -> Comparison:
    count, experts, capacity, inner, width = sized((8192, 64, 256, 3072, 768), (201, 3, 140, 72, 136))
    hidden, w = normal(experts, capacity, inner), normal(experts, width, inner, scale=inner**-0.5)
    gates, tokens = torch.rand(experts, count).topk(capacity)
    residual = normal(count, width)

    def formula(hidden: Tensor, w: Tensor, tokens: Tensor, gates: Tensor, residual: Tensor) -> Tensor:
        weighted = (hidden @ w.mT * gates[..., None]).flatten(0, 1)
        return residual.float().index_add_(0, tokens.flatten(), weighted).bfloat16()

    launch = program("expert_choice_down_scatter", hidden=hidden, w=w, tokens=tokens, gates=gates, residual=residual)
    return against_torch(launch, formula, hidden, w, tokens, gates, residual)


def transducer_joint() -> Comparison:
    batch, frames, labels, width, vocabulary = sized((8, 250, 80, 640, 1024), (2, 13, 11, 72, 141))
    audio, text = normal(batch, frames, width), normal(batch, labels, width)
    w, bias = normal(vocabulary, width, scale=width**-0.5), normal(vocabulary)

    def formula(audio: Tensor, text: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.linear((audio[:, :, None] + text[:, None]).tanh(), w, bias)

    launch = program("transducer_joint", audio=audio, text=text, w=w, bias=bias)
    return against_torch(launch, formula, audio, text, w, bias)


def correlation_pyramid() -> Comparison:
    batch, height, width, channels = sized((4, 56, 128, 256), (2, 6, 70, 24))
    first = normal(batch, height * width, channels, dtype=f16)
    second = normal(batch, height, width, channels, dtype=f16)

    def formula(first: Tensor, second: Tensor) -> list[Tensor]:
        fine = (first * channels**-0.5 @ second.flatten(1, 2).mT).unflatten(2, (height, width))
        return [fine, F.avg_pool2d(fine, 2)]

    launch = program("correlation_pyramid", first=first, second=second)
    return against_torch(launch, formula, first, second, tolerance=3e-3)


def angular_margin_logits() -> Comparison:
    rows, width, classes = sized((1024, 512, 93431), (150, 72, 301))
    x, w = normal(rows, width, dtype=f16), normal(classes, width, dtype=f16, scale=0.01)
    labels = torch.randint(classes, (rows,))

    def formula(x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
        cosine = F.linear(F.normalize(x), F.normalize(w))
        own = cosine.gather(1, labels[:, None])
        widened = own * math.cos(0.5) - (1 - own * own).clamp_min(0).sqrt() * math.sin(0.5)
        return 64 * cosine.scatter_(1, labels[:, None], widened)

    launch = program("angular_margin_logits", x=x, w=w, labels=labels)
    return against_torch(launch, formula, x, w, labels, tolerance=3e-3)


ROWS: Rows = {
    "gru_cell": gru_cell,
    "low_rank_hadamard_merge": low_rank_hadamard_merge,
    "linear_distillation_loss": linear_distillation_loss,
    "linear_dgelu_bias_grad": linear_dgelu_bias_grad,
    "triangle_multiplication_norm": triangle_multiplication_norm,
    "cross_covariance_attention": cross_covariance_attention,
    "decomposed_position_attention": decomposed_position_attention,
    "paged_fp8_cache_attention": paged_fp8_cache_attention,
    "expert_choice_down_scatter": expert_choice_down_scatter,
    "transducer_joint": transducer_joint,
    "correlation_pyramid": correlation_pyramid,
    "angular_margin_logits": angular_margin_logits,
}
