"""Calls of random sizes, to hold the default schedules against tuned ones away from the scoreboard's rows."""

import functools
import random
from collections.abc import Callable

from rows import Case, experts, long_depth, scaled, weight_only

ROW_COUNTS = [8, 24, 48, 96, 160, 192, 384, 768, 1536]
WIDTHS = [768, 1280, 2304, 3584, 5120, 7168, 11008]

FAMILIES: dict[str, Callable[[int, int, int], Case]] = {
    "bf16": long_depth,
    "bf16 x MXFP4": functools.partial(weight_only, "MXFP4"),
    "MXFP8": functools.partial(scaled, "MXFP8"),
    "NVFP4": functools.partial(scaled, "NVFP4"),
    "f16 x int4": functools.partial(scaled, "int4"),
    "16 experts, bf16": functools.partial(experts, "bf16", 16),
    "16 experts, bf16 x MXFP4": functools.partial(experts, "MXFP4", 16),
}


def random_rows(count: int) -> list[tuple[str, float, Callable[[], Case]]]:
    """The same ones at each run, with no target. If the cost model is changed to suit these, take another seed."""
    draw = random.Random(1)
    rows: list[tuple[str, float, Callable[[], Case]]] = []
    for number in range(count):
        name, make = list(FAMILIES.items())[number % len(FAMILIES)]
        m, n, k = draw.choice(ROW_COUNTS), draw.choice(WIDTHS), draw.choice(WIDTHS)
        rows.append((f"{name} {m}x{n}x{k}", 0, functools.partial(make, m, n, k)))
    return rows
