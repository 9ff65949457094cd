"""Runs the tilec that is inside the package."""

import os
import sys

from ._library import library_path


def main() -> None:
    program = library_path().parent.parent / "bin" / "tilec"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
