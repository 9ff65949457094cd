# ruff: noqa: F821 - lit defines `config` and `lit_config`.
import os

import lit.formats

build, llvm = lit_config.params["build"], lit_config.params["llvm"]
conda_tools = os.path.join(llvm, "..", "libexec", "llvm")

config.name = "Tile"
config.suffixes = [".mlir", ".test"]
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(build, "tests", "lit")
config.environment["TILE_CACHE_DIR"] = os.path.join(build, "tests", "cache")
config.environment["PATH"] = os.pathsep.join([os.path.join(build, "bin"), llvm, conda_tools, os.environ["PATH"]])
