"""What tuning says of the heuristic, and of which algorithms and settings earn their place."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .cases import Case

# A lead smaller than this may be noise.
CLEAR_LEAD = 1.05


@dataclass(frozen=True)
class Tuning:
    pick: str
    heuristic: str
    seconds: dict[str, float]  # Of each candidate, timed in turns in one process.

    @staticmethod
    def from_json(result: dict[str, Any]) -> "Tuning":
        timed = {each["choice"]: each["seconds"] for each in result["candidates"]}
        seconds = {choice: time for choice, time in timed.items() if time}
        return Tuning(result["pick"], result["heuristic"], seconds)

    @property
    def gain(self) -> float:
        """How many times slower the heuristic's pick is than the tuned one."""
        if self.pick == self.heuristic:
            return 1.0
        return self.seconds[self.heuristic] / self.seconds[self.pick]


@dataclass
class Standing:
    races: int = 0
    wins: int = 0
    best_lead: float = 0.0  # Over the fastest candidate without it. Infinite if there was none.


def _features(choice: str) -> set[str]:
    """The outermost algorithm, alone and with each setting of its configuration."""
    name, *settings = re.findall(r"[^][,]+", choice.partition("(")[0])
    return {name, *(f"{name}[{setting}]" for setting in settings)}


def standings(tunings: Iterable[tuple[Case, Tuning]]) -> dict[tuple[str, str], Standing]:
    """By operator, and by algorithm or setting."""
    table: dict[tuple[str, str], Standing] = defaultdict(Standing)
    for case, tuning in tunings:
        timed = [(time, _features(choice)) for choice, time in tuning.seconds.items()]
        for feature in set().union(*(features for _, features in timed)):
            having = min(time for time, features in timed if feature in features)
            lacking = [time for time, features in timed if feature not in features]
            lead = min(lacking, default=float("inf")) / having
            standing = table[case.text.split()[0], feature]
            standing.races += 1
            standing.wins += lead > CLEAR_LEAD
            standing.best_lead = max(standing.best_lead, lead)
    return table
