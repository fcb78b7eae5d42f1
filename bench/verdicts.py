"""Holds medians to their targets, and finds reasons to doubt them."""

from collections.abc import Iterator
from statistics import median

from bench.results import Row
from bench.workloads import Limit, Minimum, Target, rival_in

# Where a ratio would need less CPU than this many times the floor's, reaching that much meets it.
NEAR_FLOOR = 1.25
# Throughput within 5% counts as level.
LEVEL = 0.95
QUIET_CORES = 0.1


def middle(row: Row, contender: str, figure: str) -> float | None:
    values = row.values(contender, figure)
    return median(values) if values else None


def advantage(row: Row, figure: str) -> float | None:
    """How many times better than its rival's Millrace's figure is."""
    millrace, rival = middle(row, "millrace", figure), middle(row, rival_in(row.workload), figure)
    if not millrace or not rival:
        return None
    return millrace / rival if figure.startswith("peak") else rival / millrace


def busy_cores(row: Row) -> float:
    return max(middle(row, contender, "busy_cores_before") or 0 for contender in row.series)


def verdict(row: Row, target: Target) -> str:
    """Empty when a figure that it needs was not measured."""
    millrace, floor = middle(row, "millrace", target.figure), middle(row, "floor", target.figure)
    if millrace is None:
        return ""
    if row.trial:
        return "none: a trial"
    if isinstance(target, Limit):
        return "met" if millrace <= target.at_most else "MISSED"
    if isinstance(target, Minimum):
        return "met" if millrace >= target.at_least else "MISSED"
    if (times := advantage(row, target.figure)) is None:
        return ""
    # Other work adds the same CPU to every contender, which would put them all near the floor.
    if busy_cores(row) > QUIET_CORES:
        return "none: machine busy"
    if times >= target.times:
        return "met"
    if target.floor_rule and floor is not None and millrace <= NEAR_FLOOR * floor:
        return "met by the floor rule"
    return "MISSED"


def doubts(row: Row) -> Iterator[str]:
    if row.trial:
        yield "a trial, smaller or shorter than the labels say"
    if (cores := middle(row, "millrace", "generator_cores") or 0) > 0.9:
        yield f"the generator used {cores:.2f} cores against Millrace, and may be the limit"
    if row.plan and not row.plan.settled:
        yield "Kafka's warm-up ran out of time before it settled"
    if (compiling := middle(row, "kafka", "compiling_share") or 0) > 0.1:
        yield f"Kafka spent {compiling:.0%} of its CPU compiling"
    millrace, floor = middle(row, "millrace", "cpu"), middle(row, "floor", "cpu")
    if millrace is not None and floor is not None and millrace < floor:
        yield "Millrace used less CPU than the floor, so the floor needs fixing"
    for contender in row.series:
        if (held := min(row.values(contender, "rate_held"), default=1)) < LEVEL:
            yield f"{contender} kept up with only {held:.0%} of the offered rate in a round"
    if (busy := busy_cores(row)) > QUIET_CORES:
        yield f"{busy:.1f} cores were busy with other work"
