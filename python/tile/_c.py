"""The declarations of <tile/c.h>."""

import ctypes
import functools
import os
import sys
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

DTYPES = ("f32", "f16", "bf16", "f8e4m3", "f8e5m2", "f8e8m0", "f4e2m1", "i4", "i8", "u8", "i32", "i64", "boolean")
BITS = dict(zip(DTYPES, (32, 16, 16, 8, 8, 8, 4, 4, 8, 8, 32, 64, 8), strict=True))
ROLES = ("input", "output", "inout", "scalar")
TENSOR, INTEGER, REAL, TEXT = range(4)


class Error(RuntimeError):
    """Every failure that Tile reports."""


class Tensor(ctypes.Structure):
    _fields_ = [
        ("device", c_char_p),
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    ]


class Argument(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("kind", c_int32),
        ("tensor", POINTER(Tensor)),
        ("integer", c_int64),
        ("real", c_double),
        ("text", c_char_p),
    ]


TakeKernel = CFUNCTYPE(None, c_void_p, c_void_p)
TakeInfo = CFUNCTYPE(None, c_void_p, c_char_p, c_int32, POINTER(Tensor))
TakeTrial = CFUNCTYPE(c_int32, c_void_p, c_char_p, c_double, c_char_p)


def library_path() -> Path:
    """TILE_LIBRARY names one outside the package, such as that of a build."""
    name = "libtile.dylib" if sys.platform == "darwin" else "libtile.so"
    return Path(os.environ.get("TILE_LIBRARY") or Path(__file__).parent / "lib" / name)


@functools.cache
def library() -> ctypes.CDLL:
    try:
        c = ctypes.CDLL(str(library_path()))
    except OSError as error:
        raise Error(f"cannot load Tile's library: {error}; install the package, or set TILE_LIBRARY") from None
    call: list[Any] = [c_void_p, POINTER(Argument), c_size_t]
    c.tile_last_error.restype = c.tile_kernel_name.restype = c_char_p
    c.tile_kernel_name.argtypes = c.tile_launch_free.argtypes = [c_void_p]
    c.tile_kernels_load.argtypes = [c_char_p, POINTER(c_char_p), c_size_t, TakeKernel, c_void_p]
    c.tile_kernel_describe.argtypes = [*call, TakeInfo, c_void_p]
    c.tile_kernel_prepare.argtypes = [*call, POINTER(c_void_p)]
    c.tile_kernel_tune.argtypes = [*call, TakeTrial, c_void_p]
    c.tile_launch_workspace_bytes.argtypes = [c_void_p, POINTER(c_size_t)]
    c.tile_launch_run.argtypes = [c_void_p, c_void_p, c_void_p]
    return c


def check(status: int) -> None:
    if status:
        raise Error(library().tile_last_error().decode(errors="replace"))
