"""What a direct call refuses, and what it tells PyTorch."""

import warnings

import pytest

import tile

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

softmax = tile.kernels.softmax
on_each_device = pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])


def test_a_tensor_that_requires_a_gradient_is_refused():
    plain, tracked = torch.zeros(2, 4), torch.nn.Parameter(torch.zeros(2, 4))
    with torch.no_grad():
        launch = softmax.prepare(x=tracked)
        assert (softmax(x=tracked) == 0.25).all()
    for call in (
        launch,
        lambda: softmax(x=tracked),
        lambda: softmax(x=tile.Bits(tracked * 2, "f32")),
        lambda: softmax(x=plain, out=tracked),
    ):
        with pytest.raises(tile.Error, match="requires a gradient"):
            call()


def test_a_tangent_is_refused():
    with forward_ad.dual_level():
        assert (softmax(x=torch.zeros(2, 4)) == 0.25).all()
        with pytest.raises(tile.Error, match="'x'.*tangent"):
            softmax(x=forward_ad.make_dual(torch.zeros(2, 4), torch.ones(2, 4)))


@on_each_device
@pytest.mark.parametrize("way", ["direct", "view", "bits", "prepared"])
def test_autograd_notices_a_write_to_what_it_saved(device, way):
    a, b, x = torch.ones(2, 4, device=device, requires_grad=True), *torch.ones(2, 2, 4, device=device).clone().unbind()
    b = b.clone()
    launch = softmax.prepare(x=x, out=b)
    launch()
    loss = (a * b).sum()
    if way == "prepared":
        launch()
    else:
        softmax(x=x, out={"direct": b, "view": b[:], "bits": tile.Bits(b, "f32")}[way])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_have_no_version():
    with torch.inference_mode():
        assert (softmax(x=torch.zeros(2, 4), out=torch.empty(2, 4)) == 0.25).all()


@on_each_device
def test_a_prepared_launch_follows_its_tensors(device):
    w = torch.nn.Parameter(torch.ones(6, 1 << 16, device=device), requires_grad=False)
    launch = tile.kernels.matmul.prepare(a=torch.ones(1, 6, device=device), b=w)
    w.data = w.data * 2
    launch()
    assert (launch.outputs["out"] == 12).all()
    w.untyped_storage().resize_(0)
    with pytest.raises(tile.Error, match="'b'.*storage has 0"):
        launch()
    w.data = torch.ones(6, 3, device=device)
    with pytest.raises(tile.Error, match="'out' has shape"):
        launch()


def shrunk(count):
    tensor = torch.ones(4, 8)
    view = tensor[2:]
    tensor.untyped_storage().resize_(count)
    return view


def fake():
    with FakeTensorMode():
        return torch.ones(4, 8)[2:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: shrunk(0), "need 128 bytes, but its storage has 0"),
        (lambda: shrunk(127), "need 128 bytes, but its storage has 127"),
        (fake, "FakeTensor"),
        (lambda: torch.ones(4, 8, device="meta")[2:], "on meta"),
        (lambda: torch._efficientzerotensor(4, 8)[2:], "storage has 0|not a plain"),
        (lambda: torch._to_functional_tensor(torch.ones(4, 8)), "storage has 0|not a plain"),
        (lambda: torch.masked.masked_tensor(torch.ones(2, 8), torch.ones(2, 8).bool()), "MaskedTensor"),
        (lambda: torch.ones(2, 8).to_sparse(), "not a plain"),
        (lambda: torch.ones(2, 8).to_sparse_csr(), "not a plain"),
        (lambda: torch.ones(2, 8).to_mkldnn(), "not a plain"),
        (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), "not a plain"),
        (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged), "NestedTensor"),
        (lambda: torch._neg_view(torch.ones(2, 8)), "negated"),
    ],
)
def test_a_tensor_without_plain_memory_is_refused(make, words):
    tensor = make()
    with pytest.raises(tile.Error, match=f"'x'.*({words})"):
        softmax(x=tensor)


def test_a_distributed_tensor_is_refused():
    from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        tensor = distribute_tensor(torch.ones(4, 8), DeviceMesh("cpu", [0, 1]), [Shard(0)], src_data_rank=None)
        with pytest.raises(tile.Error, match="DTensor"):
            softmax(x=tensor[:, 2:])
        assert softmax(x=tensor.to_local()).shape == (2, 8)
    finally:
        torch.distributed.destroy_process_group()


def test_a_subclass_with_plain_memory_is_taken():
    class Tagged(torch.Tensor):
        pass

    assert (softmax(x=torch.zeros(2, 4).as_subclass(Tagged)) == 0.25).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "trace",
    [
        lambda function, x: make_fx(function)(x),
        lambda function, x: make_fx(function, pre_dispatch=True)(x),
        lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
        lambda function, x: torch.jit.trace(function, x),
        lambda function, x: torch.vmap(function)(x),
        lambda function, x: torch.func.functionalize(function)(x),
        lambda function, x: torch.func.grad(lambda x: function(x).sum())(x),
    ],
)
def test_a_tracer_that_would_miss_the_launch_is_refused(trace):
    x = torch.ones(2, 4)
    softmax(x=x)
    with pytest.raises(tile.Error):
        trace(lambda x: softmax(x=x), x)


def test_torch_compile_runs_a_direct_call_between_its_graphs():
    def layer(x):
        return tile.kernels.softmax(x=x * 2) + 1

    compiled = torch.compile(layer, backend="aot_eager")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for rows in (3, 5, 7):
            x = torch.randn(rows, 24)
            torch.testing.assert_close(compiled(x), (x * 2).softmax(-1) + 1)
