"""The table of ratios, as Markdown that also reads well in a terminal."""

from collections.abc import Iterator
from statistics import median

from bench import machine
from bench.results import Row
from bench.verdicts import LEVEL, NEAR_FLOOR, advantage, doubts, middle, verdict
from bench.workloads import (
    MIB,
    WORKLOADS,
    Failover,
    Footprint,
    Limit,
    Minimum,
    PerfTool,
    Ratio,
    Scenario,
    Target,
    Workload,
    rival_in,
)

# For each rival, the contenders in its table and their headings.
COLUMNS = {
    "kafka": {"millrace": "Millrace", "kafka": "Kafka", "floor": "Floor"},
    "librdkafka": {"millrace": "Millrace", "librdkafka": "librdkafka"},
}
NOT_COMPARED = ("generator_cores", "written", "segments_deleted")


def figures_shown(workload: Workload) -> dict[str, tuple[str, float]]:
    """For each figure, its label and the factor that brings it to the label's unit."""
    if isinstance(workload, Scenario):
        return dict(workload.shown)
    if isinstance(workload, Failover):
        return {target.figure: (f"gap, s: {target.figure}", 1.0) for target in workload.targets}
    if isinstance(workload, PerfTool):
        return {"process_cpu": ("process CPU, µs/record", 1e6), "peak": ("1000 records/s", 1e-3)}
    if isinstance(workload, Footprint):
        return {
            "start": ("start, ms", 1e3),
            "idle_memory": ("idle memory, MiB", 1 / MIB),
            "loaded_memory": (f"memory under {workload.load.name}, MiB", 1 / MIB),
        }
    by_bytes = workload.unit == "GiB"
    cpu_unit, cpu_factor = ("s/GiB", 1.0) if by_bytes else (f"µs/{workload.unit}", 1e6)
    return {
        "cpu": (f"CPU, {cpu_unit}", cpu_factor),
        "process_cpu": (f"process CPU, {cpu_unit}", cpu_factor),
        "peak": ("peak, MiB/s", 1024) if by_bytes else (f"peak, 1000 {workload.unit}s/s", 1e-3),
        "p50": ("p50, ms", 1e3),
        "p99": ("p99, ms", 1e3),
        "memory": ("memory, MiB", 1 / MIB),
    }


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(map(number, values))
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def target_text(row: Row, target: Target, factor: float) -> str:
    if isinstance(target, Limit):
        return f"at most {number(target.at_most * factor)}"
    if isinstance(target, Minimum):
        return f"at least {number(target.at_least * factor)}"
    kafka, floor = middle(row, "kafka", target.figure), middle(row, "floor", target.figure)
    if target.floor_rule and kafka and floor and kafka / target.times < NEAR_FLOOR * floor:
        return f"{target.times:g}x, or {number(NEAR_FLOOR * floor * factor)}"
    return f"{target.times:g}x"


def lines_of(row: Row, run: str) -> Iterator[list[str]]:
    workload = WORKLOADS[row.workload]
    targets = {target.figure: target for target in (Ratio("peak", LEVEL), *workload.targets)}
    for figure, (label, factor) in figures_shown(workload).items():
        cells = []
        for contender in COLUMNS[rival_in(row.workload)]:
            cell = spread([value * factor for value in row.values(contender, figure)])
            cells.append(f"{cell} †" if cell and row.series[contender].run != run else cell)
        times = None if figure in NOT_COMPARED or figure.endswith("growth") else advantage(row, figure)
        target = targets.get(figure)
        judged = [target_text(row, target, factor), verdict(row, target)] if target else ["", ""]
        if any(cells):
            yield [row.mode, row.workload, label, *cells, f"{number(times)}x" if times else "", *judged]


def conditions(row: Row) -> Iterator[str]:
    if plan := row.plan:
        if plan.rate:
            yield f"{plan.rate:,.0f} records/s offered"
        yield f"Kafka with {plan.network_threads} network and {plan.io_threads} I/O threads"
    for contender in COLUMNS[rival_in(row.workload)]:
        size, records = middle(row, contender, "batch_bytes"), middle(row, contender, "batch_records")
        if size and records:
            yield f"{contender} got batches of {size:,.0f} B, mean record count {number(records)}"


def table(rival: str, lines: list[list[str]]) -> Iterator[str]:
    headings = ["Mode", "Workload", "Figure", *COLUMNS[rival].values(), "Ratio", "Target", "Verdict"]
    widths = [max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    for line in (headings, ["-" * width for width in widths], *lines):
        yield f"| {' | '.join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))} |"


def render(rows: list[Row], run: str) -> str:
    text = [f"{run}; {machine.description()}; CPU from {machine.CPU_SOURCE}."]
    for rival, names in COLUMNS.items():
        if lines := [line for row in rows if rival_in(row.workload) == rival for line in lines_of(row, run)]:
            legend = f"Median and range. The ratio is how many times better than {names[rival]}'s Millrace's figure is."
            text += [legend, "", *table(rival, lines), ""]
    if earlier := sorted({series.run for row in rows for series in row.series.values()} - {run}):
        text += [f"† Not measured in this run: saved from {', '.join(earlier)}.", ""]
    described = [row for row in rows if row.plan or rival_in(row.workload) != "kafka"]
    text += [f"- {row.mode} {row.workload}: {'; '.join(conditions(row))}." for row in described]
    text += [f"- Doubtful, {row.mode} {row.workload}: {doubt}." for row in rows for doubt in doubts(row)]
    return "\n".join(text) + "\n"
