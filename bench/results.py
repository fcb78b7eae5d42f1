"""What a run measured, and its form on disk. Figures are in seconds, bytes and their load's unit."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

Figures = dict[str, float]


@dataclass(frozen=True)
class Plan:
    """What Kafka's calibration decided for one load. The rate is in records a second."""

    rate: float
    network_threads: int
    io_threads: int
    settled: bool


@dataclass
class Series:
    """One contender's rounds. `run` is the time at which their run began."""

    run: str
    rounds: list[Figures] = field(default_factory=list)


@dataclass
class Row:
    """One workload in one mode."""

    mode: str
    workload: str
    plan: Plan | None = None
    series: dict[str, Series] = field(default_factory=dict)
    trial: bool = False

    def values(self, contender: str, figure: str) -> list[float]:
        rounds = self.series[contender].rounds if contender in self.series else []
        return [figures[figure] for figures in rounds if figure in figures]


Rows = dict[tuple[str, str], Row]


def save(rows: Rows, path: Path) -> None:
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps([asdict(row) for row in rows.values()], indent=1) + "\n")
    draft.replace(path)


def load(path: Path) -> Rows:
    rows = [
        Row(
            saved["mode"],
            saved["workload"],
            saved["plan"] and Plan(**saved["plan"]),
            {name: Series(**series) for name, series in saved["series"].items()},
            saved.get("trial", False),
        )
        for saved in (json.loads(path.read_text()) if path.exists() else [])
    ]
    return {(row.mode, row.workload): row for row in rows}
