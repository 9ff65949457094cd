"""A user's kernels as PyTorch operators."""

import pytest

import tile

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from tile.pytorch import custom_op  # noqa: E402

on_each_device = pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])

matmul = custom_op("test::matmul", tile.kernels.matmul, inputs=["a", "b"], outputs=["out"], options={"b_trans": True})
norm = custom_op("test::norm", tile.kernels.rms_norm, inputs=["x", "weight"], mutates=["out"], scalars={"eps": float})


def whole(device, *shape, dtype=torch.bfloat16):
    return torch.randint(-2, 3, shape, device=device).to(dtype)


@pytest.fixture(scope="module")
def power(users):
    return custom_op(
        "test::power",
        users["power"],
        inputs=["x", "gain"],
        outputs=["y"],
        scalars={"exponent": float},
        options={"shift": 0.5},
        backward=users["power_backward"],
    )


@on_each_device
def test_torch_compile(device):
    def layer(a, b, weight):
        product = matmul(a + 1, b).float()
        out = torch.empty_like(product)
        norm(product, weight, out, 1e-3)
        return out * 2

    compiled = torch.compile(layer, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    for rows in (8, 24):
        a, b, weight = whole(device, rows, 32), whole(device, 16, 32), whole(device, 16, dtype=torch.float32)
        expected = 2 * torch.nn.functional.rms_norm((a.float() + 1) @ b.float().T, [16], weight, 1e-3)
        torch.testing.assert_close(compiled(a, b, weight), expected)


def test_an_operator_must_declare_what_it_writes():
    torch.library.opcheck(matmul, (whole("cpu", 4, 8), whole("cpu", 4, 8)))
    with pytest.raises(tile.Error, match="list each tensor that softmax writes"):
        custom_op("test::wrong", tile.kernels.softmax, inputs=["x", "out"])
    wrong = custom_op("test::wrong", tile.kernels.quantize_mx, inputs=["x"], outputs=["q"])
    with pytest.raises(tile.Error, match="writes q, scales"):
        wrong(torch.ones(2, 32))


@on_each_device
@pytest.mark.parametrize("compiles", [False, True])
def test_a_backward_kernel_gives_the_gradient(power, device, compiles):
    x, gain = (
        torch.tensor([[1.0, 2], [3, 4]], device=device, requires_grad=True),
        torch.full((2, 2), 2.0, device=device),
    )

    def loss(x):
        return (x + power(x, gain, 3.0)).sum()

    (torch.compile(loss, fullgraph=True, backend="aot_eager") if compiles else loss)(x).backward()
    torch.testing.assert_close(x.grad, 1 + 6 * x.detach() ** 2)
    torch.library.opcheck(power, (x, gain, 3.0))


def test_no_gradient_is_lost_in_silence(power):
    x, plain = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    with pytest.raises(tile.Error, match="'gain' requires a gradient.*no grad_gain"):
        power(plain, x, 2.0)
    with pytest.raises(tile.Error, match="give custom_op a backward kernel"):
        (x + matmul(x, plain)).sum().backward()
    with pytest.raises(tile.Error, match="no second derivative"):
        torch.autograd.grad(power(x, plain, 2.0).sum(), x, create_graph=True)[0].sum().backward()

    def into(x):
        out = torch.empty(2, 2)
        norm(x, plain[0], out, 1e-6)
        return x + out

    for function in (into, torch.compile(into, fullgraph=True, backend="aot_eager")):
        with pytest.raises(RuntimeError, match="requires a gradient"):
            function(x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward"):
        matmul(torch.autograd.forward_ad.make_dual(plain, plain), plain)


def test_sizes_stay_symbolic():
    quantize = custom_op(
        "test::quantize",
        tile.kernels.quantize_mx,
        inputs=["x"],
        outputs=["scales", "q"],
        options={"dtype": "f4e2m1", "scale_layout": "128x4"},
    )

    def layer(x, w):
        product = matmul(x, w)
        scales, q = quantize(product)
        return product + 1, torch.zeros(scales.shape), torch.zeros(q.shape)

    counter, w = CompileCounterWithBackend("aot_eager"), whole("cpu", 64, 32)
    compiled = torch.compile(layer, fullgraph=True, backend=counter)
    for rows in (2, 3, 128, 129, 300):
        x = whole("cpu", rows, 32)
        torch._dynamo.mark_dynamic(x, 0)
        torch.testing.assert_close(compiled(x, w), layer(x, w))
    assert counter.frame_count == 1


def test_a_size_that_comes_from_data():
    def layer(x, w):
        return matmul(x[x[:, 0] > 0], w).sum(0)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        x, w = whole("cpu", 20, 32, dtype=torch.float32), whole("cpu", 8, 32, dtype=torch.float32)
        assert torch.equal(torch.compile(layer, fullgraph=True, backend="aot_eager")(x, w), layer(x, w))


def test_a_size_that_the_body_asks_for_is_compiled_again(users):
    half = custom_op("test::half", users["leading_half"], inputs=["x"], outputs=["out"])
    compiled = torch.compile(lambda x: torch.zeros(half(x).shape), fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, width in [(3, 8), (5, 8), (5, 12)]:
        assert compiled(torch.ones(rows, width)).shape == (rows, width // 2)


def test_make_fx_records_an_operator():
    graph, a = make_fx(lambda a: matmul(a, a))(torch.zeros(4, 4)), whole("cpu", 4, 4, dtype=torch.float32)
    assert torch.equal(graph(a), a @ a.T)


def test_inductors_cache_tells_apart_two_operators_of_one_name():
    for dtype in (torch.bfloat16, torch.float32):
        torch.compiler.reset()
        options = {"out_dtype": dtype}
        product = custom_op("test::op", tile.kernels.matmul, inputs=["a", "b"], outputs=["out"], options=options)
        assert (torch.compile(lambda x, op=product: op(x, x).float() + 1)(torch.ones(32, 32)) == 33).all()
