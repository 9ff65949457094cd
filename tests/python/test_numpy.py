import copy
import pickle
import subprocess
import sys

import pytest

import tile
from tile._library import library_path

np = pytest.importorskip("numpy")
ml_dtypes = pytest.importorskip("ml_dtypes")

FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
random = np.random.default_rng(0)


def whole(*shape, dtype=np.float32):
    return random.integers(-3, 4, shape).astype(dtype)


def tilec(*words):
    return subprocess.run([sys.executable, "-m", "tile", *map(str, words)], check=True, capture_output=True, text=True)


class Foreign:
    """Offers nothing but DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_outputs_are_made_or_written_in_place():
    a, b = whole(5, 7), whole(9, 14)[:, ::-2].T
    assert np.array_equal(tile.kernels.matmul(a=a, b=b, bias=None), a @ b)
    out = np.full((10, 9), np.nan, np.float16)
    tile.kernels.matmul(a=a, b=b, out=out[::2])
    assert np.array_equal(out[::2], a @ b) and np.isnan(out[1::2]).all()


def test_a_scaled_matmul_of_fp8_and_packed_fp4():
    a, codes = whole(6, 64, dtype=ml_dtypes.float8_e4m3fn), random.integers(0, 16, (8, 64), np.uint8)
    scale_a, scale_b = random.integers(126, 129, (6, 2), np.uint8), random.integers(126, 129, (8, 2), np.uint8)
    found = tile.kernels.scaled_mm(
        a=a,
        b=tile.Bits((codes[:, 0::2] | codes[:, 1::2] << 4).T, "f4e2m1"),
        scale_a=scale_a.view(ml_dtypes.float8_e8m0fnu),
        scale_b=tile.Bits(scale_b, "f8e8m0"),
        out_dtype=np.float32,
    )
    left = a.astype(np.float32) * np.exp2(scale_a - 127.0).repeat(32, 1)
    assert np.array_equal(found, left @ (FP4[codes] * np.exp2(scale_b - 127.0).repeat(32, 1)).T)


def test_any_dlpack_producer_is_used_with_no_copy():
    a, out = whole(4, 6), np.zeros((4, 4), np.float32)
    tile.kernels.matmul(a=Foreign(a), b=Foreign(a.T), out=Foreign(out))
    assert np.array_equal(out, a @ a.T)


def test_a_users_file_of_kernels(users, tmp_path):
    x, y = whole(50), np.ones(50, np.float32)
    launch = users["axpy"].prepare(x=x, y=y, alpha=2)
    launch()
    launch()
    assert np.array_equal(y, 4 * x + 1)
    assert np.array_equal(users["reverse twice"]({"the input": x}), 3 * x)
    (tmp_path / "wrong.cpp").write_text("int f() { return undeclared; }")
    with pytest.raises(tile.Error, match="wrong.cpp:1.*undeclared"):
        tile.load(tmp_path / "wrong.cpp")


def test_tuning_gives_one_of_its_trials():
    trials = []
    assert tile.kernels.softmax.tune({"x": whole(4, 8)}, trials.append) in trials


def test_an_exception_from_progress_stops_the_tuning():
    trials = []

    def interrupt(trial):
        trials.append(trial)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tile.kernels.softmax.tune({"x": whole(4, 16)}, interrupt)
    assert len(trials) == 1


def test_a_kernel_goes_to_another_process_but_a_launch_is_not_copied():
    program = "import pickle, sys; kernel, x = pickle.load(sys.stdin.buffer); print(kernel(x=x).tolist())"
    sent = pickle.dumps((copy.deepcopy(tile.kernels.softmax), np.zeros((1, 2), np.float32)))
    child = subprocess.run([sys.executable, "-c", program], input=sent, capture_output=True, check=True)
    assert child.stdout.strip() == b"[[0.5, 0.5]]"
    with pytest.raises(TypeError, match="prepare another"):
        copy.copy(tile.kernels.softmax.prepare(x=whole(1, 2)))


def test_a_shared_library_that_was_built_again_is_refused(tmp_path):
    source = """#include <tile/tile.h>
    tile::Kernel k("k", [] { assemble(tile::input("x", tile::f32, {1}) * 4, tile::output("out", tile::f32, {1})); });"""
    headers, built = library_path().parent.parent / "include", tmp_path / "k.so"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", f"-I{headers}", "-xc++", "-", "-o", built]
    subprocess.run(command, input=source.encode(), check=True)
    for _ in range(2):
        assert tile.load(built)["k"](x=np.ones(1, np.float32)) == 4
    (tmp_path / "new.so").write_bytes(built.read_bytes() + b"changed")
    (tmp_path / "new.so").replace(built)
    with pytest.raises(tile.Error, match="has changed since"):
        tile.load(built)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"b": np.zeros((2, 2))}, "'b'.*float64"),
        ({"b": np.zeros((2, 2), ">f4")}, "'b'.*byte order"),
        ({"b": whole(3, 2)}, r"'b' has shape \[3, 2\]"),
        ({"b": [1, 2]}, "'b'.*list"),
        ({"b": np.ma.masked_array(whole(2, 2), [[1, 0], [0, 0]])}, "'b'.*masked"),
        ({"b": tile.Bits(3, "i4")}, "'b'.*Bits takes a tensor"),
        ({"b": None}, "'b'"),
        ({"b_trnas": True}, "did you mean 'b_trans'"),
        ({"split_k": 2**70}, "64 bits"),
        ({"out": np.frombuffer(bytes(16), np.float32).reshape(2, 2)}, "'out'.*read-only"),
        ({"out": Foreign(np.frombuffer(bytes(16), np.float32).reshape(2, 2))}, "'out'.*read-only"),
    ],
)
def test_mistakes_are_named(arguments, words):
    with pytest.raises(tile.Error, match=words):
        tile.kernels.matmul({"a": whole(2, 2), "b": whole(2, 2)} | arguments)


def test_tilec_reads_and_writes_numpys_own_files(tmp_path):
    a, b = whole(5, 7), whole(7, 3)
    np.save(tmp_path / "a.npy", np.asfortranarray(a.astype(ml_dtypes.bfloat16)))
    np.save(tmp_path / "bias.npy", np.ones(3, ">f4"))
    np.save(tmp_path / "wé ights.npy", np.asfortranarray(b.astype(ml_dtypes.bfloat16)))
    files = ["-i", tmp_path / "a.npy", "-i", f"b={tmp_path / 'wé ights.npy'}", "-o", tmp_path / "out.npy"]
    files += ["-i", tmp_path / "bias.npy"]
    tilec("run", "matmul", "--device", "cpu", *"--as a=bf16 --as b=bf16 --set out_dtype=f32".split(), *files)
    assert np.array_equal(np.load(tmp_path / "out.npy"), a @ b + 1)


@pytest.mark.parametrize("writer", ["numpy", "torch", "mlx"])
def test_tilec_reads_each_librarys_safetensors(writer, tmp_path):
    path, x, codes = tmp_path / "model.safetensors", whole(3, 32), random.integers(0, 16, (4, 32), np.uint8)
    tensors = {"x": x, "fc.w": codes[:, 0::2] | codes[:, 1::2] << 4, "fc.s": np.full((4, 1), 128, np.uint8)}
    tensors |= {"alpha": np.array(0.5, np.float32), "odd": np.ones(3, np.int16), "none": np.zeros((0, 2), np.float32)}
    if writer == "numpy":
        pytest.importorskip("safetensors.numpy").save_file(tensors | {"step": np.array(7.0)}, path, {"by": "a test"})
    elif writer == "torch":
        torch = pytest.importorskip("torch")
        pytest.importorskip("safetensors.torch").save_file({k: torch.from_numpy(v) for k, v in tensors.items()}, path)
    else:
        mlx = pytest.importorskip("mlx.core")
        tensors["fc.w"] = tensors["fc.w"].view(np.uint32)  # As MLX packs its quantised weights.
        mlx.save_safetensors(str(path), {k: mlx.array(v) for k, v in tensors.items()})
    flags = "--device cpu --map w=fc.w --map w_scale=fc.s --as w=f4e2m1 --as w_scale=f8e8m0".split()
    assert (
        "does not use 'none', 'odd'"
        in tilec("run", "quant_linear", *flags, "-i", path, "-o", tmp_path / "y.npy").stderr
    )
    assert np.array_equal(np.load(tmp_path / "y.npy"), x @ FP4[codes].T)
