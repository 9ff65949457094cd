import os
import tempfile
from pathlib import Path

import pytest

import tile

# No test reads or writes the user's own caches.
caches = tempfile.TemporaryDirectory(prefix="tile-python-")
os.environ["TILE_CACHE_DIR"] = os.path.join(caches.name, "tile")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(caches.name, "inductor")
# Inductor builds only two small C++ kernels here, and would take longer to prepare for them than to build them.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
os.environ["TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS"] = "0"
os.environ["TRITON_CACHE_DIR"] = os.path.join(caches.name, "triton")


@pytest.fixture(scope="session")
def users():
    return tile.load(Path(__file__).with_name("kernels.cpp"), ["-DFACTOR=3"])
