"""How one round is timed, and what comes of a contender's rounds."""

import statistics
import time
from dataclasses import dataclass, field

from .peers import Run


@dataclass
class Timing:
    """A contender's time in each round and how it ran the case, or else why it has no time."""

    rounds: list[float] = field(default_factory=list)
    way: str = ""
    failure: str = ""  # "lacks", "wrong" or "failed"
    reason: str = ""

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)


def median_seconds(run: Run, budget: float) -> float:
    """The median time of a call, after warming up for a quarter of the budget."""
    times: list[float] = []
    for duration in (budget / 4, budget):
        times.clear()
        deadline = time.perf_counter() + duration
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return statistics.median(times)
