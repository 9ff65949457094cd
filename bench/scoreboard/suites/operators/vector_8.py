"""The data and the peers of the programs in Vector8.cpp."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, fp8, normal, program, sized


def max_unpool_2d() -> Comparison:
    x, indices = F.max_pool2d(normal(*sized((8, 64, 360, 480), (2, 5, 14, 22)), dtype=f16), 2, return_indices=True)
    launch = program("max_unpool_2d", x=x, indices=indices)
    return against_torch(launch, lambda x, indices: F.max_unpool2d(x, indices, 2), x, indices, tolerance=0)


def acoustic_wave_step() -> Comparison:
    depth, width = sized((2801, 13601), (45, 151))
    now, before = normal(depth, width, dtype=f32), normal(depth, width, dtype=f32)
    courant = torch.rand(depth, width) / 2
    taps = [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]

    def formula(now: Tensor, before: Tensor, courant: Tensor) -> Tensor:
        padded = F.pad(now, (4, 4, 4, 4))

        def at(dz: int, dx: int) -> Tensor:
            return padded[4 + dz : 4 + dz + depth, 4 + dx : 4 + dx + width]

        laplacian = 2 * taps[0] * now
        for r in range(1, 5):
            laplacian = laplacian + taps[r] * (at(-r, 0) + at(r, 0) + at(0, -r) + at(0, r))
        return 2 * now - before + courant * courant * laplacian

    launch = program("acoustic_wave_step", now=now, before=before, courant=courant)
    return against_torch(launch, formula, now, before, courant, tolerance=1e-5)


def group_norm_backward() -> Comparison:
    n, channels, pixels, groups = sized((32, 320, 64 * 64, 32), (3, 15, 7 * 9, 3))
    x, grad = normal(n, channels, pixels, dtype=f32), normal(n, channels, pixels, dtype=f32)
    weight = normal(channels, dtype=f32)
    variance, mean = torch.var_mean(x.view(n, groups, -1), 2, correction=0)
    rstd = (variance + 1e-5).rsqrt()

    def formula(x: Tensor, grad: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor) -> list[Tensor]:
        backward = torch.ops.aten.native_group_norm_backward
        return list(backward(grad, x, mean, rstd, weight, n, channels, pixels, groups, [True, True, True]))

    launch = program("group_norm_backward", x=x, grad=grad, mean=mean, rstd=rstd, weight=weight)
    return against_torch(launch, formula, x, grad, mean, rstd, weight, tolerance=1e-4)


def grpo_token_loss() -> Comparison:
    rows, vocabulary = sized((2048, 151936), (13, 4501))
    logits, tokens, advantage = normal(rows, vocabulary), torch.randint(vocabulary, (rows,)), normal(rows, dtype=f32)
    near = logits.gather(1, tokens[:, None]).squeeze(1).float() - math.log(vocabulary) - 0.5
    old, reference = near + normal(rows, dtype=f32, scale=0.3), near + normal(rows, dtype=f32)

    def formula(logits: Tensor, tokens: Tensor, old: Tensor, reference: Tensor, advantage: Tensor) -> Tensor:
        log_p = logits.log_softmax(1, dtype=f32).gather(1, tokens[:, None]).squeeze(1)
        ratio, gap = (log_p - old).exp(), reference - log_p
        return 0.04 * (gap.exp() - gap - 1) - torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)

    launch = program("grpo_token_loss", logits=logits, tokens=tokens, old=old, reference=reference, advantage=advantage)
    return against_torch(launch, formula, logits, tokens, old, reference, advantage, tolerance=1e-4)


def embedding_backward() -> Comparison:
    count, vocabulary, width = sized((65536, 50257, 768), (75, 33, 70))
    # Words follow Zipf's law, so a few rows take many of the additions.
    tokens = (vocabulary ** torch.rand(count)).long() - 1
    grad, table = normal(count, width), normal(vocabulary, width, dtype=f32)

    def formula(grad: Tensor, tokens: Tensor) -> Tensor:
        return grad.new_zeros(vocabulary, width, dtype=f32).index_add_(0, tokens, grad.float())

    launch = program("embedding_backward", grad=grad, tokens=tokens, table=table)
    return against_torch(launch, formula, grad, tokens, tolerance=1e-5, outputs=[table])


def silu_mul_quantize_fp8_groups() -> Comparison:
    rows, hidden = sized((4096, 18432), (37, 384))
    x = normal(rows, 2 * hidden)

    def formula(x: Tensor) -> list[Tensor]:
        gate, up = x.float().chunk(2, 1)
        groups = (F.silu(gate) * up).view(rows, -1, 128)
        scale = groups.abs().amax(2, keepdim=True).clamp_min(1e-10) / 448
        return [(groups / scale).to(fp8).flatten(1), scale.squeeze(2)]

    return against_torch(program("silu_mul_quantize_fp8_groups", x=x), formula, x, tolerance=5e-3)


def schedule_free_adamw() -> Comparison:
    size = sized(38_597_376, 5003)
    y, z, g = (normal(size, dtype=f32) for _ in range(3))
    v = torch.rand(size) + 0.1
    lr, share, correction, decay = 0.05, 0.1, 0.6, 0.1

    def formula(y: Tensor, z: Tensor, v: Tensor, g: Tensor) -> list[Tensor]:
        v.mul_(0.99).addcmul_(g, g, value=0.01)
        step = (g / (v / correction).sqrt_().add_(1e-8)).add_(y, alpha=decay)
        y.lerp_(z, share).add_(step, alpha=lr * (0.9 * (1 - share) - 1))
        return [y, z.sub_(step, alpha=lr), v]

    state = {"y": y.clone(), "z": z.clone(), "v": v.clone()}
    launch = program("schedule_free_adamw", g=g, lr=lr, share=share, correction=correction, decay=decay, **state)
    return against_torch(launch, formula, y, z, v, g, tolerance=1e-5, outputs=list(state.values()))


def prelu_backward() -> Comparison:
    shape = sized((128, 64, 112, 112), (3, 7, 9, 11))
    x, grad, slope = normal(*shape, dtype=f16), normal(*shape, dtype=f16), torch.rand(shape[1], 1, 1).half()

    def formula(x: Tensor, grad: Tensor, slope: Tensor) -> list[Tensor]:
        grad_x, terms = torch.ops.aten._prelu_kernel_backward(grad, x, slope[None])
        return [grad_x, terms.sum((0, 2, 3), keepdim=True, dtype=f32)]

    launch = program("prelu_backward", x=x, grad=grad, slope=slope)
    return against_torch(launch, formula, x, grad, slope, tolerance=1e-3)


def merge_attention_states() -> Comparison:
    tokens, heads, width = sized((8192, 64, 128), (37, 5, 24))
    prefix, suffix = normal(tokens, heads, width), normal(tokens, heads, width)
    prefix_lse, suffix_lse = normal(heads, tokens, dtype=f32, scale=2), normal(heads, tokens, dtype=f32, scale=2)

    def formula(prefix: Tensor, suffix: Tensor, prefix_lse: Tensor, suffix_lse: Tensor) -> list[Tensor]:
        lse = torch.logaddexp(prefix_lse, suffix_lse)
        a, b = (prefix_lse - lse).exp().T[..., None], (suffix_lse - lse).exp().T[..., None]
        return [(prefix * a + suffix * b).to(bf16), lse]

    tensors = {"prefix": prefix, "suffix": suffix, "prefix_lse": prefix_lse, "suffix_lse": suffix_lse}
    return against_torch(program("merge_attention_states", **tensors), formula, *tensors.values(), tolerance=3e-3)


def jagged_to_padded() -> Comparison:
    batch, longest, width = sized((1024, 200, 512), (7, 45, 22))
    offsets = F.pad(torch.randint(longest + 1, (batch,)).cumsum(0), (1, 0))
    values, out = normal(int(offsets[-1]), width), normal(batch, longest, width)

    def formula(values: Tensor, offsets: Tensor) -> Tensor:
        rows = offsets[:-1, None] + torch.arange(longest, device=values.device)
        return torch.where((rows < offsets[1:, None])[..., None], values[rows.clamp_max(len(values) - 1)], 0)

    launch = program("jagged_to_padded", values=values, offsets=offsets, out=out)
    return against_torch(launch, formula, values, offsets, tolerance=0, outputs=[out])


def real_gated_recurrence() -> Comparison:
    batch, length, width = sized((8, 2048, 2560), (2, 75, 37))
    x, input_gate, decay_gate = (normal(batch, length, width) for _ in range(3))
    rate = normal(width, dtype=f32) - 4

    def formula(x: Tensor, input_gate: Tensor, decay_gate: Tensor, rate: Tensor) -> Tensor:
        a = (-8 * F.softplus(rate) * decay_gate.float().sigmoid()).exp()
        h = (1 - a * a).sqrt() * input_gate.float().sigmoid() * x
        # A step for each token would take thousands of launches, so the reach doubles instead.
        for level in range((length - 1).bit_length()):
            shift = (0, 0, 1 << level, -(1 << level))
            h, a = torch.addcmul(h, a, F.pad(h, shift)), a * F.pad(a, shift)
        return h.to(bf16)

    launch = program("real_gated_recurrence", x=x, input_gate=input_gate, decay_gate=decay_gate, rate=rate)
    return against_torch(launch, formula, x, input_gate, decay_gate, rate, tolerance=3e-3)


def apply_token_bitmask() -> Comparison:
    batch, vocabulary = sized((512, 128256), (3, 4501))
    logits = normal(batch, vocabulary, dtype=f32)
    mask = torch.randint(-(1 << 31), 1 << 31, (batch, (vocabulary + 31) // 32)).int()
    # An infinity would leave no norm to compare by.
    banned = -1e4

    def formula(logits: Tensor, mask: Tensor) -> Tensor:
        bits = (mask[..., None] >> torch.arange(32, dtype=torch.int32, device=mask.device)) & 1
        return logits.masked_fill_(bits.flatten(1)[:, :vocabulary] == 0, banned)

    ours = logits.clone()
    launch = program("apply_token_bitmask", logits=ours, mask=mask, banned=banned)
    return against_torch(launch, formula, logits, mask, tolerance=0, outputs=[ours])


ROWS: Rows = {
    "max_unpool_2d": max_unpool_2d,
    "acoustic_wave_step": acoustic_wave_step,
    "group_norm_backward": group_norm_backward,
    "grpo_token_loss": grpo_token_loss,
    "embedding_backward": embedding_backward,
    "silu_mul_quantize_fp8_groups": silu_mul_quantize_fp8_groups,
    "schedule_free_adamw": schedule_free_adamw,
    "prelu_backward": prelu_backward,
    "merge_attention_states": merge_attention_states,
    "jagged_to_padded": jagged_to_padded,
    "real_gated_recurrence": real_gated_recurrence,
    "apply_token_bitmask": apply_token_bitmask,
}
