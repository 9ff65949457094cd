"""Checks and times the rows of a suite, and sums them up."""

import statistics

import torch

from measure import captured, median_microseconds
from suites import SUITES
from suites.comparison import Comparison, Work

TABLE_HEAD = """| Work | Tile, us | Fastest peer, us | Ratio |
|---|--:|---|--:|"""


def time_row(comparison: Comparison) -> tuple[float, str, float]:
    """Tile's time, and the name and the time of the fastest peer."""
    works: list[Work] = [comparison.launch, *comparison.peers.values()]
    ours, *theirs = median_microseconds([captured(each) for each in works] if comparison.can_capture else works, 4)
    fastest, name = min(zip(theirs, comparison.peers, strict=True))
    return ours, name, fastest


def run_suite(suite: str, wanted: list[str]) -> bool:
    """Gives whether every row that has one of the texts in its name was right."""
    torch.set_default_device("cuda")
    torch._dynamo.config.recompile_limit = 256
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n\n{TABLE_HEAD}", flush=True)
    rows = {name: make for name, make in SUITES[suite].items() if any(part in name for part in wanted)}
    ratios = {}
    for name, make in rows.items():
        torch.manual_seed(0)
        try:
            comparison = make()
            comparison.check()
            ours, peer, theirs = time_row(comparison)
        except Exception as error:
            print(f"| {name} | failed: {error} |", flush=True)
            continue
        ratios[name] = theirs / ours
        print(f"| {name} | {ours:.1f} | {peer} {theirs:.1f} | {theirs / ours:.2f} |", flush=True)
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        median = statistics.median(ratios.values())
        print(f"\nThe geometric mean of {len(ratios)} rows is {mean:.2f}, and the median is {median:.2f}.")
        print(f"The worst is {worst}, at {ratios[worst]:.2f}.")
    return bool(ratios) and len(ratios) == len(rows)
