"""Choosing a device, and waiting for one."""

import contextlib
from collections.abc import Iterator

from ._library import native


@contextlib.contextmanager
def device(name: str) -> Iterator[None]:
    """Runs the kernels of every thread on this device, such as "sim:sm_90a" or "ref", on copies of host tensors."""
    earlier = native.choose_device(name)
    try:
        yield
    finally:
        native.choose_device(earlier)


def synchronize(device: str = "cuda") -> None:
    """Waits for all work on every stream of the device."""
    native.synchronize(device)


def statistics(device: str) -> dict[str, int]:
    """What a simulator has counted so far. Other devices count nothing."""
    return dict(native.statistics(device))
