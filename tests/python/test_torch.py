"""Runs on the CPU, and on a GPU if there is one."""

import contextlib

import pytest

import tile

torch = pytest.importorskip("torch")
# Triton brings an LLVM of its own into the process.
with contextlib.suppress(ImportError):
    import triton  # noqa: F401

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
needs_fp4 = pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="this PyTorch has no FP4")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


class Foreign:
    """Offers nothing but DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def whole(device, *shape, dtype=torch.bfloat16):
    return torch.randint(-2, 3, shape, device=device).to(dtype)


def mxfp8(device, rows):
    """The arguments of a scaled matmul, which needs a workspace on a GPU, and a way to compute its result."""
    a, b = whole(device, rows, 256, dtype=torch.float8_e4m3fn), whole(device, 512, 256, dtype=torch.float8_e4m3fn)
    two = tile.Bits(torch.full((512, 8), 128, dtype=torch.uint8, device=device), "f8e8m0")
    arguments = {"a": a, "b": b, "scale_a": tile.Bits(two.data[:rows], "f8e8m0"), "scale_b": two, "b_trans": True}
    return arguments, lambda: (4 * a.double() @ b.double().T).float()


@on_each_device
def test_strided_tensors_are_used_in_place(device):
    a, b, out = whole(device, 70, 48), whole(device, 50, 96)[:, 1::2], torch.zeros(50, 70, device=device)
    tile.kernels.matmul(a=a, b=b.T, out=out.T)
    assert torch.equal(out.T, a.float() @ b.float().T)


@on_each_device
def test_fp8(device):
    arguments, expected = mxfp8(device, 300)
    assert torch.equal(tile.kernels.scaled_mm(arguments), expected())


@on_each_device
@needs_fp4
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign], ids=["direct", "dlpack"])
def test_fp4_goes_out_and_comes_back_transposed(device, wrap):
    x, w = whole(device, 40, 64), whole(device, 24, 64)
    (xq, xs), (wq, ws) = (tile.kernels.quantize_mx(x=each, dtype=torch.float4_e2m1fn_x2) for each in (x, w))
    assert (xq.dtype, xq.shape, xs.dtype) == (torch.float4_e2m1fn_x2, (40, 32), torch.float8_e8m0fnu)
    out = torch.zeros(40, 24, device=device)
    tile.kernels.scaled_mm(a=wrap(xq), b=wrap(wq.T), scale_a=wrap(xs), scale_b=wrap(ws), out=wrap(out))
    assert torch.equal(out, x.float() @ w.float().T)


@on_each_device
def test_a_users_kernel(device, users):
    x = whole(device, 1000, dtype=torch.float32)
    assert torch.equal(users["reverse twice"]({"the input": x}), 3 * x)


class Operators(TorchDispatchMode):
    """Lists those that run."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        self.names.append(operator.overloadpacket.__name__)
        return operator(*arguments, **named or {})


def test_outputs_that_are_wholly_written_are_not_zeroed_first(users):
    x, heads, angles, K = whole("cpu", 18, 32), whole("cpu", 2, 4, 130, 16), whole("cpu", 4, 8), tile.kernels
    rows = x.float()
    for kernel, arguments in [
        (K.matmul, {"a": x, "b": x, "b_trans": True}),
        (K.matmul, {"a": x, "b": x, "b_trans": True, "view": "8x8"}),
        (K.add_rms_norm2, {"x": x, "residual": x, "weight": x[0]}),
        (K.rotary_embedding, {"x": heads[0], "cos": angles, "sin": angles}),
        (K.attention, {"q": heads, "k": heads[:, :2], "v": heads[:, :2], "causal": True}),
        (K.cross_entropy, {"logits": x, "target": torch.zeros(18, dtype=torch.int64)}),
        (users["partly"], {"x": rows, "way": "in a loop"}),
        (users["partly"], {"x": rows, "way": "in halves"}),
    ]:
        with Operators() as seen:
            kernel(arguments)
        assert set(seen.names) == {"empty"}, (kernel, arguments.keys())


@pytest.mark.parametrize(
    "way",
    ["one half twice", "late", "early", "with gaps", "by data", "narrow", "shifted", "from before the start"]
    + ["diagonal", "in a branch", "reshaped", "added"],
)
def test_the_rest_of_an_output_is_zeros(users, way):
    x = torch.ones(16, 16)
    with Operators() as seen:
        out = users["partly"](x=x, way=way)
    assert seen.names == ["zeros"]
    assert torch.equal(out, users["partly"](x=x, way=way, out=torch.zeros(16, 16)))


@on_each_device
def test_a_default_device_changes_nothing(device):
    x = whole("cpu", 4, 8, dtype=torch.float32)
    with torch.device(device):
        torch.testing.assert_close(tile.kernels.softmax(x=x), x.softmax(-1))
        with pytest.raises(tile.Error, match="float64"):
            tile.kernels.softmax(x=x.double())
        assert torch.ones(1).device.type == device


class Spy(Foreign):
    """Notes the streams that it is told."""

    def __init__(self, tensor):
        self.__dlpack_device__, self.streams = tensor.__dlpack_device__, []

        def export(stream, **others):
            self.streams.append(stream)
            return tensor.__dlpack__(stream=stream, **others)

        self.__dlpack__ = export


@needs_gpu
def test_a_producer_is_told_the_launchs_stream():
    x, stream = whole("cuda", 64, 64, dtype=torch.float32), torch.cuda.Stream()
    spy, out = Spy(x), torch.empty_like(x)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        tile.kernels.softmax(x=spy, out=out)
    assert spy.streams == [stream.cuda_stream]

    launch = tile.kernels.softmax.prepare(x=spy, out=Foreign(out))
    torch.cuda._sleep(500_000_000)
    x.mul_(2)
    launch(stream.cuda_stream)
    tile.synchronize()
    assert spy.streams[-1] == stream.cuda_stream
    torch.testing.assert_close(out, x.softmax(-1))


@needs_gpu
def test_a_producers_memory_is_not_given_back_while_it_is_in_use():
    x = whole("cuda", 64, 64, dtype=torch.float32)
    tile.kernels.softmax(x=Foreign(x))
    out, stream = torch.empty_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)
        tile.kernels.softmax(x=Foreign(x), out=out)
    assert stream.query()


@on_each_device
def test_an_output_is_made_for_any_producer(device):
    x = whole(device, 5, 8, dtype=torch.float32)
    torch.testing.assert_close(torch.from_dlpack(tile.kernels.softmax(x=Foreign(x))), x.softmax(-1))


@needs_gpu
def test_a_chosen_device_takes_no_gpu_tensor():
    with tile.device("ref"), pytest.raises(tile.Error, match="'x' is on cuda"):
        tile.kernels.softmax(x=whole("cuda", 2, 2))


@needs_gpu
def test_the_launch_is_on_the_current_stream():
    arguments, expected = mxfp8("cuda", 512)
    launch, later = tile.kernels.scaled_mm.prepare(arguments), whole("cuda", 512, 256, dtype=torch.float8_e4m3fn)
    launch()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream, it would run during this wait and see the old operand.
        torch.cuda._sleep(500_000_000)
        arguments["a"].copy_(later)
        launch()
    torch.cuda.synchronize()
    assert torch.equal(launch.outputs["out"], expected())


@needs_gpu
@pytest.mark.parametrize("rows", [16, 512])
@pytest.mark.parametrize("is_warm", [True, False])
def test_graph_capture(rows, is_warm):
    arguments, expected = mxfp8("cuda", rows - (0 if is_warm else 1))
    if is_warm:
        assert tile.kernels.scaled_mm.prepare(arguments).workspace_bytes > 0
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = tile.kernels.scaled_mm(arguments)
    for _ in range(2):
        arguments["a"].copy_(whole("cuda", *arguments["a"].shape, dtype=torch.float8_e4m3fn))
        graph.replay()
        assert torch.equal(out, expected())


@needs_gpu
def test_a_captured_stream_is_refused_a_workspace_that_would_not_last():
    launch, graph = tile.kernels.scaled_mm.prepare(mxfp8("cuda", 512)[0]), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
        with pytest.raises(tile.Error, match="being captured"):
            launch(torch.cuda.current_stream().cuda_stream)
