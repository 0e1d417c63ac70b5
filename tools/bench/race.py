"""Runs one case: opsel and the peers in alternating rounds."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .answer import write_answer
from .cases import Case
from .contenders import Opsel, Remote
from .families import FAMILIES
from .floor import Ceilings, Work
from .interfaces import INTERFACES
from .problem import Problem
from .settings import PACKAGE, SCRATCH, Settings
from .timing import Timing
from .toolchain import digest

ROUNDS = 3
FAR_BEHIND = 2.0  # A peer this many times slower than the best gets no more rounds.


@dataclass(frozen=True)
class Outcome:
    case: Case
    opsel: Timing
    peers: dict[str, Timing] = dataclasses.field(default_factory=dict)
    best_peer: str | None = None
    floor_seconds: float | None = None
    interfaces: dict[str, Timing] = dataclasses.field(default_factory=dict)
    gain: float | None = None  # Of tuning, over the heuristic.

    @property
    def ratio(self) -> float | None:
        return self.ratio_of(self.opsel)

    def ratio_of(self, ours: Timing) -> float | None:
        if ours.failure or self.best_peer is None:
            return None
        return self.peers[self.best_peer].seconds / ours.seconds


@dataclass(frozen=True)
class Race:
    settings: Settings
    ceilings: Ceilings
    opsel: Opsel
    remotes: dict[str, Remote]
    folder: Path
    store_peers: bool
    reuse_peers: bool

    def run(self, case: Case) -> Outcome:
        ours = self.opsel.time_round(case)
        if ours.failure:
            return Outcome(case, ours)
        stored = self._load(case) if self.reuse_peers else None
        work, theirs = stored or self._prepare(case)
        racing = [] if stored else self._in_contention(theirs)
        interfaces = self._prepare_each([n for n in INTERFACES if n in self.remotes], case)
        entrants = [(theirs, name) for name in racing] + [(interfaces, n) for n in interfaces]
        for timings, name in entrants:
            timings[name].rounds.clear()  # The best of several trials would flatter it.
        for number in range(ROUNDS):
            if number > 0 and not ours.failure:
                ours = _joined(ours, self.opsel.time_round(case))
            for timings, name in entrants:
                if not timings[name].failure:
                    timings[name] = _joined(timings[name], self.remotes[name].time_round())
        if self.store_peers and not stored:
            self._store(case, work, theirs)
        best = next(iter(self._in_contention(theirs)), None)
        floor, tuning = self.ceilings.floor_seconds(work, case.cold), self.opsel.tunings.get(case)
        return Outcome(case, ours, theirs, best, floor, interfaces, tuning.gain if tuning else None)

    def _prepare(self, case: Case) -> tuple[Work, dict[str, Timing]]:
        work = write_answer(Problem.parse(case.text), self.folder)
        return work, self._prepare_each(FAMILIES[case.family].peers, case)

    def _prepare_each(self, names: Sequence[str], case: Case) -> dict[str, Timing]:
        cache = self.opsel.cache_for(case)
        return {name: self.remotes[name].prepare(case, self.folder, cache) for name in names}

    def _in_contention(self, timings: dict[str, Timing]) -> list[str]:
        """The peers that could be the best, fastest first."""
        times = sorted(
            (timing.seconds, name)
            for name, timing in timings.items()
            if not timing.failure and self.settings.competes(name)
        )
        return [name for seconds, name in times if seconds <= FAR_BEHIND * times[0][0]]

    def _stored_path(self, case: Case) -> Path:
        pins = (path.read_text() for path in sorted(PACKAGE.glob("peers*.txt")))
        return SCRATCH / "peer-times" / f"{digest(repr(case), repr(self.settings), *pins)}.json"

    def _store(self, case: Case, work: Work, timings: dict[str, Timing]) -> None:
        if all(timing.failure != "failed" for timing in timings.values()):
            path = self._stored_path(case)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps([work, timings], default=dataclasses.asdict))

    def _load(self, case: Case) -> tuple[Work, dict[str, Timing]] | None:
        try:
            work, timings = json.loads(self._stored_path(case).read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        return Work(**work), {name: Timing(**timing) for name, timing in timings.items()}


def _joined(earlier: Timing, latest: Timing) -> Timing:
    return latest if latest.failure else Timing(earlier.rounds + latest.rounds, latest.way)
