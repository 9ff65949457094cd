"""Finds libtile, and the extension module that lies beside it."""

import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING


def library_path() -> Path:
    """TILE_LIBRARY names one outside the package, such as that of a build."""
    name = "libtile.dylib" if sys.platform == "darwin" else "libtile.so"
    return Path(os.environ.get("TILE_LIBRARY") or Path(__file__).parent / "lib" / name).resolve()


def _load() -> ModuleType:
    path = library_path().with_name("tile_python.abi3.so")
    spec = importlib.util.spec_from_file_location("tile._native", path)
    if not path.exists() or spec is None or spec.loader is None:
        raise ImportError(
            f"there is no {path}; install the package, or build the target tile_python and set TILE_LIBRARY"
        )
    # A build or a bundle has nanobind's backend here. A wheel depends on that package.
    backend = path.parent / "nanobind" / f"{sys.version_info.major}.{sys.version_info.minor}"
    if backend.exists():
        sys.path.append(str(backend))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from . import _native as native
else:
    native = _load()

__all__ = ["library_path", "native"]
