"""The data and the peers of the programs in Vector9.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, normal, program, sized


def attentive_statistics_pool() -> Comparison:
    batch, channels, length = sized((128, 3072, 301), (3, 13, 45))
    x, scores = normal(batch, channels, length, dtype=f16), normal(batch, channels, length, dtype=f16)
    lengths = torch.randint(length // 2, length + 1, (batch, 1, 1)).int()

    def formula(x: Tensor, scores: Tensor, lengths: Tensor) -> list[Tensor]:
        weights = scores.masked_fill(torch.arange(length, device=x.device) >= lengths, -torch.inf).softmax(2, dtype=f32)
        mean = (weights * x).sum(2)
        variance = (weights * (x - mean[..., None]).square()).sum(2)
        return [mean.half(), variance.clamp_min(1e-12).sqrt().half()]

    launch = program("attentive_statistics_pool", x=x, scores=scores, lengths=lengths)
    return against_torch(launch, formula, x, scores, lengths, tolerance=1e-3)


def structural_similarity_3x3() -> Comparison:
    shape = sized((24, 3, 320, 1024), (2, 3, 13, 21))
    x = torch.rand(shape)
    y = (x + torch.rand(shape)) / 2

    def formula(x: Tensor, y: Tensor) -> Tensor:
        mean_x, mean_y = F.avg_pool2d(x, 3, 1), F.avg_pool2d(y, 3, 1)
        squares, product = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
        variances, covariance = F.avg_pool2d(x * x + y * y, 3, 1) - squares, F.avg_pool2d(x * y, 3, 1) - product
        similarity = (2 * product + 1e-4) * (2 * covariance + 9e-4) / ((squares + 1e-4) * (variances + 9e-4))
        return ((1 - similarity) / 2).clamp(0, 1)

    return against_torch(program("structural_similarity_3x3", x=x, y=y), formula, x, y, tolerance=1e-4)


def column_weight_norm() -> Comparison:
    rows, columns = sized((4096, 14336), (75, 151))
    w, update, magnitude = normal(rows, columns), normal(rows, columns, scale=0.3), torch.rand(columns) + 0.5

    def formula(w: Tensor, update: Tensor, magnitude: Tensor) -> Tensor:
        v = w.float() + update
        return (v * (magnitude / torch.linalg.vector_norm(v, dim=0))).to(bf16)

    launch = program("column_weight_norm", w=w, update=update, magnitude=magnitude)
    return against_torch(launch, formula, w, update, magnitude, tolerance=3e-3)


def distribution_focal_loss() -> Comparison:
    boxes = sized(256 * 8400, 151)
    logits, targets = normal(boxes, 4, 16, dtype=f16, scale=2), torch.rand(boxes, 4) * 14.99

    def formula(logits: Tensor, targets: Tensor) -> Tensor:
        log_p, left = logits.log_softmax(2, dtype=f32), targets.long()[..., None]
        return -torch.lerp(log_p.gather(2, left), log_p.gather(2, left + 1), targets[..., None] - left).mean((1, 2))

    launch = program("distribution_focal_loss", logits=logits, targets=targets)
    return against_torch(launch, formula, logits, targets, tolerance=1e-5)


def multimodal_rotary_embedding() -> Comparison:
    tokens, heads, half, longest = sized((16384, 28, 64, 4096), (19, 5, 24, 33))
    x, positions = normal(tokens, heads, 2 * half), torch.randint(longest, (3, tokens))
    angles = torch.arange(longest)[:, None] * 1000 ** (-torch.arange(half) / half)
    table = torch.cat([angles.cos(), angles.sin()], 1)

    def formula(x: Tensor, positions: Tensor, table: Tensor) -> Tensor:
        sections = table[positions].unflatten(2, (2, half)).split([half // 4, half * 3 // 8, half * 3 // 8], 3)
        c, s = torch.cat([section[axis] for axis, section in enumerate(sections)], 2).chunk(2, 1)
        low, high = x.chunk(2, 2)
        return torch.cat([low * c - high * s, high * c + low * s], 2).to(bf16)

    launch = program("multimodal_rotary_embedding", x=x, positions=positions, table=table)
    return against_torch(launch, formula, x, positions, table, tolerance=3e-3)


def learned_step_quantize_backward() -> Comparison:
    rows, columns = sized((11008, 4096), (37, 151))
    w, grad, step = normal(rows, columns), normal(rows, columns), torch.rand(rows, 1) * 0.2 + 0.2
    gain = (7 * columns) ** -0.5

    def formula(w: Tensor, grad: Tensor, step: Tensor) -> list[Tensor]:
        level = w / step
        inside = (level >= -8) & (level <= 7)
        slope = torch.where(inside, level.round() - level, level.clamp(-8, 7))
        return [torch.where(inside, grad, 0), (grad * slope).sum(1, keepdim=True) * gain]

    launch = program("learned_step_quantize_backward", w=w, grad=grad, step=step, gain=gain)
    return against_torch(launch, formula, w, grad, step, tolerance=1e-4)


def adam_8bit_states() -> Comparison:
    blocks, lr = sized(4096 * 11008 // 256, 21), 0.5
    g = normal(blocks, 256)
    theirs = {
        "p": normal(blocks, 256, dtype=f32),
        "mean": torch.randint(-127, 128, (blocks, 256), dtype=torch.int8),
        "root": torch.randint(32, 256, (blocks, 256), dtype=torch.uint8),
        "mean_scale": (torch.rand(blocks, 1) + 0.5) / 127,
        "root_scale": (torch.rand(blocks, 1) + 0.5) / 255,
    }

    def formula(
        g: Tensor, p: Tensor, mean: Tensor, root: Tensor, mean_scale: Tensor, root_scale: Tensor
    ) -> list[Tensor]:
        grad = g.float()
        m = 0.9 * mean * mean_scale + 0.1 * grad
        r = (0.99 * (root * root_scale).square() + 0.01 * grad * grad).sqrt()
        mean_scale.copy_(m.abs().amax(1, keepdim=True).clamp_min(1e-12) / 127)
        root_scale.copy_(r.amax(1, keepdim=True).clamp_min(1e-12) / 255)
        mean.copy_((m / mean_scale).round())
        root.copy_((r / root_scale).round())
        return [p.addcdiv_(m, r + 1e-8, value=-lr), mean, root, mean_scale, root_scale]

    state = {name: tensor.clone() for name, tensor in theirs.items()}
    launch = program("adam_8bit_states", g=g, lr=lr, **state)
    return against_torch(launch, formula, g, *theirs.values(), tolerance=1e-3, outputs=list(state.values()))


def dynamic_tanh_backward() -> Comparison:
    rows, width = sized((16384, 4096), (137, 201))
    x, grad, alpha, gain = normal(rows, width), normal(rows, width), torch.tensor([0.5]), normal(width, dtype=f32)

    def formula(x: Tensor, grad: Tensor, alpha: Tensor, gain: Tensor) -> list[Tensor]:
        t = (alpha * x).tanh()
        inner = grad * gain * (1 - t * t)
        return [(inner * alpha).to(bf16), (inner * x).sum().view(1), (grad * t).sum(0), grad.sum(0, dtype=f32)]

    launch = program("dynamic_tanh_backward", x=x, grad=grad, alpha=alpha, gain=gain)
    return against_torch(launch, formula, x, grad, alpha, gain, tolerance=1e-3)


def overlap_add() -> Comparison:
    batch, count, size = sized((64, 938, 1024), (2, 19, 44))
    frames, window = normal(batch, count, size, dtype=f32), torch.hamming_window(size)
    hop = size // 4

    def folded(frames: Tensor) -> Tensor:
        return F.fold(frames.mT, (1, (count + 3) * hop), (1, size), stride=(1, hop)).view(-1, count + 3, hop)

    def formula(frames: Tensor, window: Tensor) -> Tensor:
        return folded(frames * window) / folded(window.square().expand(1, count, size))

    return against_torch(program("overlap_add", frames=frames, window=window), formula, frames, window, tolerance=1e-5)


def sampling_penalties() -> Comparison:
    batch, vocabulary, length = sized((256, 151936, 2048), (3, 1501, 201))
    logits = normal(batch, vocabulary, dtype=f32, scale=3)
    history = (vocabulary ** torch.rand(batch, length)).long() - 1
    strengths = {name: torch.rand(batch, 1) + 1 for name in ("repetition", "frequency", "presence")}

    def formula(logits: Tensor, history: Tensor, repetition: Tensor, frequency: Tensor, presence: Tensor) -> Tensor:
        counts = torch.zeros_like(logits, dtype=torch.int32)
        counts.scatter_add_(1, history, torch.ones_like(history, dtype=torch.int32))
        penalised = torch.where(logits > 0, logits / repetition, logits * repetition) - frequency * counts - presence
        return torch.where(counts > 0, penalised, logits)

    launch = program("sampling_penalties", logits=logits, history=history, **strengths)
    return against_torch(launch, formula, logits, history, *strengths.values(), tolerance=1e-5)


def patch_merging_layer_norm() -> Comparison:
    batch, height, width, channels = sized((256, 56, 56, 96), (2, 6, 14, 11))
    x, gain, bias = normal(batch, height, width, channels), normal(4 * channels), normal(4 * channels)

    def formula(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        merged = torch.cat([x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]], 3)
        return F.layer_norm(merged, (4 * channels,), gain, bias)

    launch = program("patch_merging_layer_norm", x=x, gain=gain, bias=bias)
    return against_torch(launch, formula, x, gain, bias, tolerance=3e-3)


def hyper_connection_mix() -> Comparison:
    tokens, width = sized((4096, 7168), (7, 1101))
    streams, y = normal(tokens, 4, width), normal(tokens, width)
    mix, share = normal(tokens, 4, 4, dtype=f32).softmax(2), torch.rand(tokens, 4, 1) * 2

    def formula(streams: Tensor, y: Tensor, mix: Tensor, share: Tensor) -> Tensor:
        return (mix @ streams.float() + share * y[:, None]).to(bf16)

    launch = program("hyper_connection_mix", streams=streams, y=y, mix=mix, share=share)
    return against_torch(launch, formula, streams, y, mix, share, tolerance=3e-3)


ROWS: Rows = {
    "attentive_statistics_pool": attentive_statistics_pool,
    "structural_similarity_3x3": structural_similarity_3x3,
    "column_weight_norm": column_weight_norm,
    "distribution_focal_loss": distribution_focal_loss,
    "multimodal_rotary_embedding": multimodal_rotary_embedding,
    "learned_step_quantize_backward": learned_step_quantize_backward,
    "adam_8bit_states": adam_8bit_states,
    "dynamic_tanh_backward": dynamic_tanh_backward,
    "overlap_add": overlap_add,
    "sampling_penalties": sampling_penalties,
    "patch_merging_layer_norm": patch_merging_layer_norm,
    "hyper_connection_mix": hyper_connection_mix,
}
