"""Runs Tile's kernels on PyTorch's tensors."""

import ctypes
import functools
import os
from dataclasses import dataclass

import torch

TYPE_NAMES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8e4m3",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int32: "i32",
}


@dataclass
class Raw:
    """Bytes that hold elements of a type that PyTorch lacks."""

    data: torch.Tensor
    type_name: str


Arguments = dict[str, torch.Tensor | Raw | str | int]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(os.environ["TILE_SCOREBOARD_LIBRARY"])
    loaded.scoreboardText.restype = ctypes.c_char_p
    loaded.scoreboardPrepare.restype = ctypes.c_void_p
    loaded.scoreboardLaunch.restype = loaded.scoreboardTune.restype = ctypes.c_bool
    loaded.scoreboardWorkspace.restype = ctypes.c_size_t
    return loaded


def describe(arguments: Arguments) -> bytes:
    lines = []
    for name, value in arguments.items():
        if isinstance(value, str | int):
            lines.append(f"{name} = {value}")
            continue
        raw = value if isinstance(value, Raw) else Raw(value, TYPE_NAMES[value.dtype])
        if not raw.data.is_contiguous():
            raise ValueError(f"{name} is not dense")
        shape = list(raw.data.shape)
        shape[-1] *= 2 if raw.type_name in ("f4e2m1", "i4") else 1
        lines.append(" ".join(map(str, [name, raw.type_name, raw.data.data_ptr(), *shape])))
    return "\n".join(lines).encode()


def require(succeeded: object) -> None:
    if not succeeded:
        raise RuntimeError(library().scoreboardText().decode())


class Launch:
    def __init__(self, kernel: str, arguments: Arguments) -> None:
        self.arguments = arguments  # Keeps the tensors alive.
        self.handle = ctypes.c_void_p(library().scoreboardPrepare(kernel.encode(), describe(arguments)))
        require(self.handle)
        self.workspace_bytes: int = library().scoreboardWorkspace(self.handle)

    def __call__(self) -> None:
        require(library().scoreboardLaunch(self.handle))

    def __del__(self) -> None:
        library().scoreboardFree(self.handle)


def tune(kernel: str, arguments: Arguments) -> str:
    require(library().scoreboardTune(kernel.encode(), describe(arguments)))
    return str(library().scoreboardText().decode())
