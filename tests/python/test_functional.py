"""The differentiable functions, against PyTorch in float64."""

import contextlib

import pytest

import tile

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402

import tile.functional as T  # noqa: E402

GPUS = ["cuda"] * torch.cuda.is_available()
SIMULATORS = ["ref", "sim:sm_90a", "sim:sm_100a", "sim:metal", "sim:ascend-a2"]


def normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)))


class Fixed:
    """A floating-point argument that gets no gradient, and keeps its type."""

    def __init__(self, tensor):
        self.tensor = tensor


def swiglu(gate, up, limit=float("inf")):
    return F.silu(gate.clamp(max=limit)) * up.clamp(-limit, limit)


def rotary_embedding(x, cos, sin, positions=None, interleaved=False):
    c, s = (each[..., None, :] if positions is None else each[positions][..., None, :] for each in (cos, sin))
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    pair = [a * c - b * s, b * c + a * s]
    return torch.stack(pair, -1).flatten(-2) if interleaved else torch.cat(pair, -1)


def attention(q, k, v, mask=None, causal=False, scale=None):
    seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device)
    seen = seen.tril(k.shape[2] - q.shape[2]) if causal else seen
    seen = seen if mask is None else seen & mask
    return F.scaled_dot_product_attention(q, k, v, seen, scale=scale, enable_gqa=True)


def cross_entropy(logits, target, ignore_index=-100, reduction="mean"):
    losses = F.cross_entropy(logits.flatten(0, -2), target.flatten(), ignore_index=ignore_index, reduction=reduction)
    return losses.view(target.shape) if reduction == "none" else losses


REFERENCES = {
    T.linear: F.linear,
    T.rms_norm: lambda x, weight, eps=1e-6: F.rms_norm(x, weight.shape, weight, eps),
    T.layer_norm: lambda x, weight, bias=None, eps=1e-5: F.layer_norm(x, weight.shape, weight, bias, eps),
    T.softmax: lambda x: x.softmax(-1),
    T.swiglu: swiglu,
    T.rotary_embedding: rotary_embedding,
    T.attention: attention,
    T.cross_entropy: cross_entropy,
}


def heads(batch, count, length, seed=0):
    return normal(batch, length, count, 32 + seed)[..., :32].transpose(1, 2)


ANGLES = Fixed(normal(9, 8).cos()), Fixed(normal(9, 8).sin())
TARGET = torch.tensor([[0, 299, -100, 7, 7], [5, -100, 1, 2, 3]])
PADDING = (torch.arange(150) >= torch.tensor([[0], [140]]))[:, None, None]

#: Sizes are ragged, and pass one block of the kernel's loops.
EVERYWHERE = {
    "linear": (T.linear, normal(2, 9, 40), normal(24, 40), normal(24)),
    "rms_norm": (T.rms_norm, normal(2, 131, 136), normal(136), 0.1),
    "layer_norm": (T.layer_norm, normal(2, 131, 136) + 3, normal(136), normal(137)[1:], 0.1),
    "softmax": (T.softmax, normal(3, 5, 70)),
    "swiglu": (T.swiglu, *normal(5, 140).chunk(2, -1), 0.9),
    "rotary": (T.rotary_embedding, normal(2, 9, 3, 16), *ANGLES),
    "attention": (T.attention, heads(2, 2, 131), heads(2, 1, 150), heads(2, 1, 150, 8), PADDING, True),
    "cross_entropy": (T.cross_entropy, normal(2, 5, 300) * 4, TARGET),
}
CASES = EVERYWHERE | {
    "linear of a vector": (T.linear, normal(40), normal(40, 24).T),
    "linear of nothing": (T.linear, normal(0, 40), normal(24, 40), normal(24)),
    "rms_norm of a vector": (T.rms_norm, normal(41)[1:], normal(40)),
    "rms_norm of nothing": (T.rms_norm, normal(0, 40), normal(40)),
    "rms_norm transposed": (T.rms_norm, normal(40, 1, 300).transpose(0, 2), normal(40)),
    "layer_norm with no bias": (T.layer_norm, normal(7, 40), normal(40)),
    "swiglu with no limit": (T.swiglu, normal(5, 70) * 30, normal(70, 5).T),
    "rotary by position": (T.rotary_embedding, normal(2, 3, 3, 16), *ANGLES, torch.tensor([8, 0, 3]), True),
    "attention unmasked": (T.attention, heads(1, 3, 70), heads(1, 3, 200), heads(1, 3, 200, 8), None, False, 0.3),
    "attention with few keys": (T.attention, heads(1, 4, 200), heads(1, 2, 60), heads(1, 2, 60, 8), None, True),
    "attention by head": (T.attention, heads(2, 4, 70), heads(2, 2, 9), heads(2, 2, 9, 8), normal(4, 70, 9) > 0.5),
    "attention of one query": (T.attention, heads(2, 2, 1), heads(2, 1, 150), heads(2, 1, 150, 8), PADDING, True),
    "cross_entropy by row": (T.cross_entropy, normal(2, 5, 300), TARGET.clamp(min=0), 7, "none"),
    "cross_entropy summed": (T.cross_entropy, normal(10, 300), TARGET.flatten(), -100, "sum"),
}


def placed(values, device, *dtypes):
    def place(value):
        if isinstance(value, Fixed):
            return value.tensor.to(device)
        if not isinstance(value, torch.Tensor):
            return value
        if not value.is_floating_point():
            return value.to(device)
        for dtype in dtypes:
            value = value.to(device, dtype)
        return value.detach().requires_grad_()

    return [place(each) for each in values]


def result_and_gradients(function, values, dtype):
    result = function(*values)
    grad = normal(result.numel() + 1)[1:].view(result.shape).to(dtype).to(result)
    return result, *torch.autograd.grad(result, [each for each in values if getattr(each, "requires_grad", 0)], grad)


def check(name, device, dtype, wrap=lambda function: function):
    function, *values = CASES[name]
    where = device if device in GPUS else "cpu"
    with tile.device(device) if device in SIMULATORS else contextlib.nullcontext():
        found = result_and_gradients(wrap(function), placed(values, where, dtype), dtype)
    expected = result_and_gradients(REFERENCES[function], placed(values, where, dtype, torch.float64), dtype)
    for ours, theirs in zip(found, expected, strict=True):
        largest = float(theirs.detach().abs().max()) if theirs.numel() else 0
        tolerance = 2e-6 if dtype == torch.float32 else 2 * torch.finfo(dtype).eps
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=tolerance * largest)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients(name, device):
    check(name, device, torch.float32)


@pytest.mark.parametrize("device", ["cpu", *GPUS, *SIMULATORS])
@pytest.mark.parametrize("name", EVERYWHERE)
def test_half_precision_on_every_device(name, device):
    check(name, device, torch.bfloat16)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("name", EVERYWHERE)
def test_torch_compile(name, device):
    backend = "inductor" if device in GPUS else "aot_eager"
    check(name, device, torch.float32, lambda each: torch.compile(each, fullgraph=True, dynamic=True, backend=backend))


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("matmul", (normal(9, 40), normal(24, 40), normal(24), False, True)),
        ("rms_norm", (normal(2, 3, 40), normal(40), 1e-6)),
        ("layer_norm", (normal(2, 3, 40), normal(40), normal(41)[1:], 1e-5)),
        ("softmax", (normal(3, 70),)),
        ("swiglu", (normal(5, 70), normal(70, 5).T, None)),
        ("rotary_embedding", (normal(9, 3, 16), *ANGLES, None, False)),
        ("attention", (heads(2, 2, 9), heads(2, 1, 150), heads(2, 1, 150, 8), PADDING, True, None)),
        ("cross_entropy", (normal(10, 300), TARGET.flatten(), -100)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_opcheck(name, values, device):
    torch.library.opcheck(getattr(torch.ops.tile, name).default, tuple(placed(values, device, torch.float32)))


@pytest.mark.parametrize("a_trans", [False, True])
@pytest.mark.parametrize("b_trans", [False, True])
def test_a_product_has_a_second_derivative_in_every_form(a_trans, b_trans):
    def second_derivatives(product):
        a, b = placed([normal(5, 5), normal(6, 5)[1:]], "cpu", torch.float32)
        firsts = torch.autograd.grad(product(a, b).square().sum(), [a, b], create_graph=True)
        return firsts + torch.autograd.grad(sum(each.sin().sum() for each in firsts), [a, b])

    found = second_derivatives(lambda a, b: torch.ops.tile.matmul(a, b, None, a_trans, b_trans))
    expected = second_derivatives(lambda a, b: (a.T if a_trans else a) @ (b.T if b_trans else b))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_one_graph_trains_on_every_length():
    weight, norm = placed([normal(96, 32), normal(32)], "cpu", torch.float32)

    def loss(x, cos, target):
        q, k, v = T.linear(T.rms_norm(x, norm), weight).unflatten(-1, (3, 2, 16)).unbind(2)
        q = T.rotary_embedding(q, cos, cos)
        mixed = T.attention(*(each.transpose(1, 2) for each in (q, k, v)), causal=True).transpose(1, 2).flatten(2)
        return T.cross_entropy(T.swiglu(mixed, T.softmax(T.layer_norm(mixed, norm))), target)

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(loss, fullgraph=True, backend=counter)
    for length in (5, 12, 140):
        x, cos, target = normal(2, length, 32), normal(length, 8), torch.randint(32, (2, length))
        for tensor, axis in [(x, 1), (cos, 0), (target, 1)]:
            torch._dynamo.mark_dynamic(tensor, axis)
        found, expected = (torch.autograd.grad(each(x, cos, target), [weight, norm]) for each in (compiled, loss))
        torch.testing.assert_close(found, expected)
    assert counter.frame_count == 1


def test_autocast_narrows_the_products():
    x, weight, bias = placed([normal(4, 32), normal(8, 32), normal(8)], "cpu", torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found, expected = (
            result_and_gradients(each, [x, weight, bias], torch.bfloat16) for each in (T.linear, F.linear)
        )
    torch.testing.assert_close(found, expected, rtol=0.02, atol=0.02)


def test_a_narrow_class_is_not_taken_for_the_ignored_one():
    logits, target = normal(2, 300), torch.tensor([156, 3], dtype=torch.uint8)
    torch.testing.assert_close(T.cross_entropy(logits, target), F.cross_entropy(logits, target.long()))


def test_a_class_out_of_range_gives_nan():
    logits = normal(3, 5).requires_grad_()
    losses = T.cross_entropy(logits, torch.tensor([5, -1, 4]), reduction="none")
    losses.sum().backward()
    assert losses.isnan().tolist() == logits.grad.isnan().all(1).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: T.rotary_embedding(normal(9, 3, 16), normal(9, 8).requires_grad_(), normal(9, 8)), "only 'x'"),
        (lambda: T.attention(*[heads(1, 1, 4)] * 3, torch.zeros(4, 4)), "'mask'.*boolean"),
        (lambda: T.cross_entropy(normal(2, 5, 3), torch.zeros(2, 3).long()), "classes are the last axis"),
        (lambda: T.softmax(TARGET), "floating-point"),
        (lambda: T.rotary_embedding(normal(3, 16), normal(8), normal(8)), r"'x' has shape \[3, 16\]"),
        (lambda: T.linear(normal(2, 4), normal(3, 4).to("meta")), "cpu and meta"),
        (lambda: torch.func.jvp(T.softmax, (normal(3),), (normal(3),)), "no forward-mode derivative"),
        (lambda: T.linear(normal(2, 5), normal(3, 4)), r"'b' has shape \[3, 4\]"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(tile.Error, match=words):
        call()
