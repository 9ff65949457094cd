"""The kernel library, such as `tile.kernels.matmul`. docs/library.md gives each one's arguments."""

from ._kernel import Kernel, _load

_library = _load(None, ())
globals().update(_library)


def __getattr__(name: str) -> Kernel:
    raise AttributeError(f"there is no library kernel '{name}'")


def __dir__() -> list[str]:
    return sorted(_library)
