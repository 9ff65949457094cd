"""The data and the peers of the programs in Vector5.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, f16, f32, normal, program, sized


def avg_pool_3x3_same() -> Comparison:
    x = normal(*sized((128, 288, 35, 35), (2, 7, 9, 11)))
    return against_torch(program("avg_pool_3x3_same", x=x), lambda x: F.avg_pool2d(x, 3, 1, 1, False, False), x)


def token_shift_mix() -> Comparison:
    batch, length, width = sized((8, 2048, 2560), (2, 19, 70))
    x, mix = normal(batch, length, width), torch.rand(3, width).bfloat16()

    def formula(x: Tensor, mix: Tensor) -> list[Tensor]:
        change = F.pad(x, (0, 0, 1, -1)) - x
        return [torch.addcmul(x, change, mix[i]) for i in range(3)]

    return against_torch(program("token_shift_mix", x=x, mix=mix), formula, x, mix)


def local_response_norm() -> Comparison:
    x = normal(*sized((128, 96, 55, 55), (2, 11, 7, 9)), dtype=f32, scale=100)
    launch = program("local_response_norm", x=x)
    return against_torch(launch, lambda x: F.local_response_norm(x, 5, 1e-4, 0.75, 2.0), x, tolerance=1e-4)


def jensen_shannon_divergence() -> Comparison:
    shape = sized((1024, 128256), (5, 4500))
    student, teacher = normal(*shape, scale=2), normal(*shape, scale=2)

    def formula(student: Tensor, teacher: Tensor) -> Tensor:
        log_q, log_p = student.log_softmax(1, dtype=f32), teacher.log_softmax(1, dtype=f32)
        p, q = log_p.exp(), log_q.exp()
        log_mean = (0.5 * (p + q)).log()
        return 0.5 * (p * (log_p - log_mean) + q * (log_q - log_mean)).sum(1)

    launch = program("jensen_shannon_divergence", student=student, teacher=teacher)
    return against_torch(launch, formula, student, teacher, tolerance=1e-3)


def sum_codebook_embeddings() -> Comparison:
    batch, codebooks, length, entries, width = sized((32, 4, 1500, 2049, 2048), (2, 4, 21, 33, 70))
    codes, tables = torch.randint(entries, (batch, codebooks, length)), normal(codebooks, entries, width)

    def formula(codes: Tensor, tables: Tensor) -> Tensor:
        total = F.embedding(codes[:, 0], tables[0])
        for k in range(1, codebooks):
            total = total + F.embedding(codes[:, k], tables[k])
        return total

    return against_torch(program("sum_codebook_embeddings", codes=codes, tables=tables), formula, codes, tables)


def quantize_keys_int4_per_channel() -> Comparison:
    keys = normal(*sized((128, 4096, 128), (3, 96, 40)), dtype=f16)

    def formula(keys: Tensor) -> list[Tensor]:
        groups = keys.unflatten(1, (-1, 32)).float()
        low = groups.amin(2, keepdim=True)
        scale = (groups.amax(2, keepdim=True) - low).clamp_min(1e-4) * (1 / 15)
        codes = ((groups - low) / scale).round().to(torch.uint8).flatten(1, 2)
        return [codes[..., 0::2] | (codes[..., 1::2] << 4), scale.squeeze(2).half(), low.squeeze(2).half()]

    return against_torch(program("quantize_keys_int4_per_channel", keys=keys), formula, keys, tolerance=5e-3)


def rmsprop_momentum() -> Comparison:
    size = sized(30_389_784, 5003)
    p, velocity, g = (normal(size, dtype=f32) for _ in range(3))
    mean_square = torch.rand(size) + 0.1
    lr, alpha, momentum = 0.05, 0.9, 0.9

    def formula(p: Tensor, mean_square: Tensor, velocity: Tensor, g: Tensor) -> list[Tensor]:
        mean_square.mul_(alpha).addcmul_(g, g, value=1 - alpha)
        velocity.mul_(momentum).addcdiv_(g, mean_square.sqrt().add_(1e-8))
        return [p.sub_(velocity, alpha=lr), mean_square, velocity]

    state = {"p": p.clone(), "mean_square": mean_square.clone(), "velocity": velocity.clone()}
    launch = program("rmsprop_momentum", g=g, lr=lr, alpha=alpha, momentum=momentum, **state)
    return against_torch(launch, formula, p, mean_square, velocity, g, tolerance=1e-5, outputs=list(state.values()))


def bias_gelu_backward() -> Comparison:
    rows, width = sized((8192, 6400), (137, 200))
    x, bias, grad = normal(rows, width), normal(width), normal(rows, width)

    def formula(x: Tensor, bias: Tensor, grad: Tensor) -> list[Tensor]:
        grad_x = torch.ops.aten.gelu_backward(grad, x + bias, approximate="tanh")
        return [grad_x, grad_x.sum(0, dtype=f32)]

    return against_torch(program("bias_gelu_backward", x=x, bias=bias, grad=grad), formula, x, bias, grad)


def resize_bicubic() -> Comparison:
    n, h, w, new_h, new_w = sized((48, 480, 640, 518, 518), (2, 17, 31, 21, 23))
    x, out = normal(n, 3, h, w, dtype=f32), torch.empty(n, 3, new_h, new_w)
    launch = program("resize_bicubic", x=x, out=out, step_y=h / new_h, step_x=w / new_w)
    return against_torch(
        launch, lambda x: F.interpolate(x, (new_h, new_w), mode="bicubic"), x, tolerance=1e-3, outputs=[out]
    )


def channel_shuffle() -> Comparison:
    x = normal(*sized((256, 240, 28, 28), (2, 15, 7, 9)))

    def formula(x: Tensor) -> Tensor:
        return x.unflatten(1, (3, -1)).transpose(1, 2).flatten(1, 2)

    return against_torch(program("channel_shuffle", x=x), formula, x, tolerance=0)


def chunked_log_gate_cumsum() -> Comparison:
    gate = normal(*sized((8, 4096, 1024), (2, 192, 150)), scale=2)

    def formula(gate: Tensor) -> Tensor:
        return (F.logsigmoid(gate.float()) / 16).unflatten(1, (-1, 64)).cumsum(2).flatten(1, 2)

    return against_torch(program("chunked_log_gate_cumsum", gate=gate), formula, gate, tolerance=1e-4)


def exponential_race() -> Comparison:
    shape = sized((256, 151936), (5, 4500))
    probabilities = normal(*shape, dtype=f32, scale=3).softmax(1)
    noise = torch.empty(shape).exponential_().clamp_min(1e-10)
    launch = program("exponential_race", probabilities=probabilities, noise=noise)
    return against_torch(launch, lambda p, noise: (p / noise).argmax(1), probabilities, noise, tolerance=0)


ROWS: Rows = {
    "avg_pool_3x3_same": avg_pool_3x3_same,
    "token_shift_mix": token_shift_mix,
    "local_response_norm": local_response_norm,
    "jensen_shannon_divergence": jensen_shannon_divergence,
    "sum_codebook_embeddings": sum_codebook_embeddings,
    "quantize_keys_int4_per_channel": quantize_keys_int4_per_channel,
    "rmsprop_momentum": rmsprop_momentum,
    "bias_gelu_backward": bias_gelu_backward,
    "resize_bicubic": resize_bicubic,
    "channel_shuffle": channel_shuffle,
    "chunked_log_gate_cumsum": chunked_log_gate_cumsum,
    "exponential_race": exponential_race,
}
