import math

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

import kernels
from harness import Launch

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
BLOCK = 1024


def apply(function, x, y=None, out_dtype=None):
    out = np.zeros(x.shape, out_dtype or x.dtype)
    Launch(kernels.elementwise, (x.size // BLOCK,), x, x if y is None else y, out, FUNCTION=function, BLOCK=BLOCK).run()
    return out


def random_bits(dtype, count, seed):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize), dtype).copy()


def assert_same_floats(actual, expected):
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


@triton.jit
def first(x, y):
    return x


@triton.jit
def add(x, y):
    return x + y


@triton.jit
def multiply(x, y):
    return x * y


@triton.jit
def larger_or_nan(x, y):
    return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def integer_mixture(x, y):
    return (x // (y >> 3 | 1)) ^ (x % 37) ^ (x << (y & 7)) ^ tl.minimum(x, y) ^ tl.where(x < y, tl.abs(x), x * y)


@triton.jit
def transcendentals(x, y):
    return tl.sin(x * 100) + tl.log(y) + tl.erf(x) + tl.rsqrt(y) + tl.floor(x) + tl.sigmoid(x)


@triton.jit
def prefix_sums(x, y):
    return tl.cumsum(x, 0)


@triton.jit
def sorted_block(x, y):
    return tl.sort(x)


@pytest.mark.parametrize("dtype", [np.float32, BF16])
@pytest.mark.parametrize("columns", [1000, 2048])
def test_softmax(dtype, columns):
    x = (4 * np.random.default_rng(0).standard_normal((7, columns))).astype(dtype)
    out = np.zeros(x.shape, np.float32)
    Launch(kernels.softmax, (7,), x, out, columns, BLOCK=2048, num_warps=8).run(seed=2)
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float16, BF16, E4M3, E5M2])
def test_conversions_of_floats(dtype):
    # Few low bits, so that ties are common.
    x = random_bits(np.uint32, 64 * BLOCK, 0)
    x[::2] &= 0xFFFF9000
    x = x.view(np.float32)
    limit = float(ml_dtypes.finfo(dtype).max) if np.dtype(dtype).itemsize == 1 else np.inf
    assert_same_floats(apply(first, x, out_dtype=dtype), np.clip(x, -limit, limit).astype(dtype))
    codes = np.arange(64 * BLOCK).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)
    assert_same_floats(apply(first, codes, out_dtype=np.float32), codes)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32, np.int64])
def test_conversions_of_integers(dtype):
    x = random_bits(dtype, BLOCK, 0)
    floats = apply(first, x, out_dtype=np.float32)
    np.testing.assert_array_equal(floats, x.astype(np.float32))
    np.testing.assert_array_equal(apply(first, floats / 7, out_dtype=dtype), (floats / 7).astype(dtype))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "reference"), [(add, np.add), (multiply, np.multiply), (larger_or_nan, np.maximum)]
)
def test_float_arithmetic(dtype, function, reference):
    x, y = random_bits(dtype, 16 * BLOCK, 1), random_bits(dtype, 16 * BLOCK, 2)
    assert_same_floats(apply(function, x, y), reference(x, y))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.uint32, np.int64])
def test_integer_arithmetic(dtype):
    x, y = random_bits(dtype, BLOCK, 1), random_bits(dtype, BLOCK, 2)
    divisor = y >> 3 | 1
    with np.errstate(over="ignore"):
        quotient = (x - np.fmod(x, divisor)) // divisor
    expected = quotient ^ np.fmod(x, 37) ^ (x << (y & 7)) ^ np.minimum(x, y) ^ np.where(x < y, np.abs(x), x * y)
    np.testing.assert_array_equal(apply(integer_mixture, x, y), expected)


def test_library_functions_with_divergent_branches():
    random = np.random.default_rng(0)
    x = (random.standard_normal(BLOCK) * random.choice([1, 1e4], BLOCK)).astype(np.float32)
    y = random.uniform(0.1, 9, BLOCK).astype(np.float32)
    wide = x.astype(np.float64)
    sine = np.sin((x * np.float32(100)).astype(np.float64))
    expected = sine + np.log(y) + np.vectorize(math.erf)(wide) + y**-0.5 + np.floor(wide) + (1 + np.tanh(wide / 2)) / 2
    np.testing.assert_allclose(apply(transcendentals, x, y), expected, rtol=1e-6, atol=1e-5)


def test_scan_and_sort():
    x = random_bits(np.int16, BLOCK, 0).astype(np.int32)
    np.testing.assert_array_equal(apply(prefix_sums, x), np.cumsum(x))
    np.testing.assert_array_equal(apply(sorted_block, x), np.sort(x))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_transpose(dtype):
    x, out = random_bits(dtype, 64 * 128, 0).reshape(64, 128), np.zeros((128, 64), dtype)
    Launch(kernels.transpose, (1,), x, out, ROWS=64, COLUMNS=128).run(seed=1)
    np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize("seed", range(3))
def test_spin_lock_between_blocks(seed):
    x, total = np.arange(9 * 256, dtype=np.int32).reshape(9, 256), np.zeros(256, np.int32)
    Launch(kernels.add_under_lock, (9,), x, np.zeros(1, np.int32), total, BLOCK=256).run(seed)
    np.testing.assert_array_equal(total, x.sum(0))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
def test_atomic_add(dtype):
    x, total = np.random.default_rng(0).integers(-9, 9, (9, 512)).astype(dtype), np.zeros(512, dtype)
    Launch(kernels.add_atomically, (9,), x, total, BLOCK=512).run()
    np.testing.assert_array_equal(total, x.sum(0))
