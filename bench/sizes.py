"""How long and how large a scenario's runs are, and the comparison of a small run with a large one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.results import Figures

FULL_RETENTION_SECONDS = 600


@dataclass(frozen=True)
class Sizes:
    """`rate` is in records a second, for the scenarios that offer one."""

    seconds: float
    retention_seconds: float
    scale: float
    rate: float = 0

    def scaled(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def compared(self, measure: Callable[[int], Figures], counts: Sequence[int]) -> Figures:
        """Each figure at both sizes, and its growth from the one to the other."""
        small, large = (measure(self.scaled(count)) for count in counts)
        figures = {f"{name} {size}": at[name] for size, at in (("small", small), ("large", large)) for name in at}
        return figures | {f"{name} growth": large[name] / small[name] for name in small if small[name] > 0}
