"""Draws the CPU rows of the "One broker" table in docs/performance.md, so that chart and table cannot disagree."""

import argparse
import io
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import leather

from bench.verdicts import NEAR_FLOOR
from bench.workloads import WORKLOADS, Ratio

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGE, IMAGE = DOCS / "performance.md", DOCS / "images" / "performance.svg"
HEADING = "### One broker"

# Each mode's colour, and how far its bar lies above the middle of a workload's row.
BARS = {"pinned": ("#3b8fd4", 0.19), "unpinned": ("#a5cff0", -0.19)}
INK, TARGET_COLOUR = "#1f2328", "#d1410c"
WIDTH, ROW_HEIGHT, MARGINS_HEIGHT = 760, 40, 130
THEME = {
    # A background of its own keeps the text legible on a dark page.
    "background_color": "#fff",
    "margin": 0.035,
    "tick_color": "#e4e7eb",
    "title_gap": 10,
    "legend_gap": 4,
    "axis_title_gap": 6,
    **{f"{part}_color": INK for part in ("title", "legend", "label", "axis_title")},
    **{f"{part}_font_family": "sans-serif" for part in ("title", "legend", "tick", "axis_title")},
}

Point = tuple[float | None, float | None]


@dataclass(frozen=True)
class Shares:
    """Percentages of Kafka's CPU."""

    workload: str
    mode: str
    millrace: float
    floor: float | None

    @property
    def target(self) -> float | None:
        """As the verdict has it: eased where it would come too near the floor."""
        for target in WORKLOADS[self.workload].targets:
            if isinstance(target, Ratio) and target.figure == "cpu":
                return max(100 / target.times, NEAR_FLOOR * self.floor if target.floor_rule and self.floor else 0)
        return None


def _table(page: str) -> Iterator[dict[str, str]]:
    section = page.partition(f"{HEADING}\n")[2].partition("\n#")[0]
    if not (table := re.search(r"(^\|.*\n?){3,}", section, re.MULTILINE)):
        raise ValueError(f"there is no table under {HEADING!r}")
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table[0].splitlines())
    return (dict(zip(headings, row, strict=True)) for row in rows)


def _median(cell: str) -> float:
    return float(cell.partition(" ")[0].replace(",", ""))


def read_shares(page: str) -> list[Shares]:
    shares = []
    for row in _table(page):
        if row["Figure"].startswith("CPU"):
            name = re.match(r"`(.+?)`", row["Workload"])
            if not name or name[1] not in WORKLOADS or row["Mode"] not in BARS:
                raise ValueError(f"{row['Workload']}, {row['Mode']} is not a workload and a mode")
            percent = 100 / _median(row["Kafka"])
            floor = _median(row["Floor"]) * percent if row["Floor"] else None
            shares.append(Shares(name[1], row["Mode"], _median(row["Millrace"]) * percent, floor))
    if not shares:
        raise ValueError(f"the table under {HEADING!r} has no CPU rows")
    return shares


def _apart(segments: Iterable[tuple[Point, Point]]) -> list[Point]:
    """Leather cannot group bars, so they are the pieces of a thick line, which it breaks at an empty point."""
    return [point for segment in segments for point in (*segment, (None, None))]


def draw(shares: list[Shares]) -> str:
    vars(leather.theme).update(THEME)
    upwards = list(dict.fromkeys(share.workload for share in shares))[::-1]
    placed = [(share, upwards.index(share.workload) + 1 + BARS[share.mode][1]) for share in shares]
    widest = 20 * ceil(max(100, *(max(s.millrace, s.floor or 0, s.target or 0) for s in shares)) / 20)

    chart = leather.Chart("CPU per unit of work, as a share of Kafka's")
    chart.add_x_scale(0, widest)
    chart.add_x_axis(range(0, widest + 1, 20), lambda share, *_: f"{share}%", "Kafka is 100%; less is better")
    chart.add_y_scale(0.5, len(upwards) + 0.5)
    chart.add_y_axis(range(1, len(upwards) + 1), lambda row, *_: upwards[row - 1])
    for mode, (colour, _) in BARS.items():
        if bars := _apart(((0, y), (s.millrace, y)) for s, y in placed if s.mode == mode):
            chart.add_line(bars, name=f"Millrace, {mode}", stroke_color=colour, width=13)
    if floors := [(s.floor, y) for s, y in placed if s.floor]:
        chart.add_dots(floors, name="Floor", fill_color=INK, radius=3.5)
    if targets := _apart(((s.target, y - 0.19), (s.target, y + 0.19)) for s, y in placed if s.target):
        chart.add_line(targets, name="Target", stroke_color=TARGET_COLOUR, width=3)

    image = io.StringIO()
    chart.to_svg(image, WIDTH, MARGINS_HEIGHT + ROW_HEIGHT * len(upwards))
    # A tenth of a pixel is enough, and an element to a line keeps diffs small.
    return (
        re.sub(r"\d+\.\d{3,}", lambda number: f"{float(number[0]):.1f}", image.getvalue()).replace("><", ">\n<") + "\n"
    )


def main() -> None:
    argparse.ArgumentParser(prog="./dev chart", description=__doc__).parse_args()
    try:
        shares = read_shares(PAGE.read_text())
    except ValueError as failure:
        sys.exit(f"{PAGE}: {failure}")
    IMAGE.write_text(draw(shares))
    print(f"Saved as {IMAGE}")


if __name__ == "__main__":
    main()
