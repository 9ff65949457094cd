"""The results as a Markdown table and as a plot."""

from dataclasses import dataclass
from html import escape

TABLE_HEAD = """| Work | Tile, us | Peers, us | Ratio | Target | Roofline | Workspace, MiB |
|---|--:|---|--:|--:|--:|--:|"""


@dataclass
class Result:
    name: str
    target: float
    microseconds: float
    peers: list[tuple[str, float]]
    roofline_share: float | None = None
    workspace_bytes: int = 0

    def ratio(self) -> float:
        return self.peers[0][1] / self.microseconds

    def table_row(self) -> str:
        def show(microseconds: float) -> str:
            return f"{microseconds:.{1 if microseconds < 100 else 0}f}"

        peers = "; ".join(f"{name} {show(microseconds)}" for name, microseconds in self.peers)
        ratio = f"{self.ratio():.2f}" + ("" if self.ratio() >= self.target else " (short)")
        share = f"{self.roofline_share:.0%}" if self.roofline_share else ""
        workspace = f"{self.workspace_bytes / 2**20:.4g}" if self.workspace_bytes else ""
        cells = [self.name, show(self.microseconds), peers, ratio, f"{self.target:.2f}", share, workspace]
        return "| " + " | ".join(cells) + " |"


def plot(results: list[Result], card: str) -> str:
    left, unit, pitch = 290, 190, 20
    width, height = left + unit * max(each.ratio() for each in results) + 60, pitch * (len(results) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" font-family="sans-serif" '
        'font-size="12"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="16">Speed as a ratio to the first peer, on an {escape(card)}. A tick marks the target.</text>',
    ]
    for number, each in enumerate(results):
        top, length = pitch * (number + 1.5), unit * each.ratio()
        colour = "#4477aa" if each.ratio() >= each.target else "#cc6677"
        parts.append(
            f'<text x="{left - 6}" y="{top + 11}" text-anchor="end">{escape(each.name)}</text>'
            f'<rect x="{left}" y="{top}" width="{length:.0f}" height="14" fill="{colour}"/>'
            f'<rect x="{left + unit * each.target:.0f}" y="{top - 1}" width="2" height="16"/>'
            f'<text x="{left + max(length, unit * each.target) + 6:.0f}" y="{top + 11}">{each.ratio():.2f}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])
