"""The process that runs a peer or an interface: `python -m tools.bench.worker NAME THREADS BUILD`.

It answers each line of JSON with a `Timing`. A case makes it find its best way, and `null` makes it
time that way for another round.
"""

import dataclasses
import importlib
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from .answer import Answer
from .arrays import HALF_TYPES, Array, allocate, byte_count
from .interfaces import INTERFACES
from .operators import OPERATORS
from .peers import Call, Run, Unsupported
from .problem import Problem
from .settings import COLD_BYTES, ROUND_SECONDS
from .timing import Timing, median_seconds

Build = Callable[[dict[str, Array], list[Array]], Call]
Ways = Callable[[Problem, str], Iterator[tuple[str, Build]]]  # Also takes opsel's cache.

TRIAL_SECONDS = ROUND_SECONDS / 4

# The ways that are this near the best in a trial get a full round, with cold weights if asked for.
CLOSE_ENOUGH = 1.5
MOST_FINALISTS = 2


@dataclasses.dataclass
class Candidate:
    name: str
    build: Build
    call: Call
    seconds: float


class Worker:
    def __init__(self, ways: Ways) -> None:
        self._ways = ways
        self._answer: Answer | None = None  # Owns the inputs.
        self._calls: list[Call] = []  # The chosen way, once for each copy of the weights.
        self._way = ""

    def prepare(self, text: str, cold: bool, folder: str, cache: str) -> Timing:
        self._calls = []
        problem = Problem.parse(text)
        self._answer = answer = Answer.read(problem, Path(folder))
        candidates, wrong, refusals = [], [], []
        for name, build in self._ways(problem, cache):
            try:
                call = build(answer.inputs, list(map(allocate, answer.outputs)))
                if answer.agrees_with(call.results()):
                    seconds = median_seconds(call.run, TRIAL_SECONDS)
                    candidates.append(Candidate(name, build, call, seconds))
                else:
                    wrong.append(name)
            except Unsupported as refusal:
                refusals.append(str(refusal).partition("\n")[0])
        if not candidates and wrong:
            return Timing(failure="wrong", reason=", ".join(wrong))
        if not candidates:
            return Timing(failure="lacks", reason=next(iter(refusals), "no such operator"))

        candidates.sort(key=lambda each: each.seconds)
        limit = candidates[0].seconds * CLOSE_ENOUGH
        finalists = [each for each in candidates[:MOST_FINALISTS] if each.seconds <= limit]

        def take_up(way: Candidate) -> Timing:
            # Cold copies are large and fresh pages slow, so only one set is alive at a time.
            self._calls = [way.call]
            self._way = way.name
            if cold:
                self._calls += _with_copied_weights(way.build, problem, answer)
            return self.time_round()

        rounds = [(take_up(way), way) for way in reversed(finalists)]
        timing, best = min(rounds, key=lambda each: each[0].seconds)
        return timing if best is finalists[0] else take_up(best)

    def time_round(self) -> Timing:
        run = self._calls[0].run if len(self._calls) == 1 else _in_turn(self._calls)
        return Timing([median_seconds(run, ROUND_SECONDS)], self._way)


def peer_ways(peer: str, threads: int) -> Ways:
    module = importlib.import_module(f".peers.{peer}", __package__)
    module.start(threads)

    def ways(problem: Problem, _: str) -> Iterator[tuple[str, Build]]:
        has_halves = any(operand.dtype in HALF_TYPES for operand in problem.operands.values())
        for name, expression in getattr(OPERATORS[problem.operator], peer).items():
            build = partial(module.build, expression, problem)
            yield name, partial(build, via_f32=False)
            if has_halves:
                yield f"{name} via f32", partial(build, via_f32=True)

    return ways


def interface_ways(name: str, threads: int, library: Path) -> Ways:
    module = importlib.import_module(f".interfaces.{name}", __package__)

    def ways(problem: Problem, cache: str) -> Iterator[tuple[str, Build]]:
        yield name, partial(module.build, library, threads, cache, problem)

    return ways


def _with_copied_weights(build: Build, problem: Problem, answer: Answer) -> Iterator[Call]:
    """Enough further calls, each on its own constants, that none stay in a cache."""
    constants = {name: operand for name, operand in problem.operands.items() if operand.const}
    outputs = list(map(allocate, answer.outputs))
    for _ in range(COLD_BYTES // sum(map(byte_count, constants.values()))):
        copies = {name: allocate(each, answer.inputs[name]) for name, each in constants.items()}
        yield build(answer.inputs | copies, outputs)


def _in_turn(calls: list[Call]) -> Run:
    """After one whole pass, every call finds its weights evicted by the others'."""
    for call in calls:
        call.run()
    runs = itertools.cycle([call.run for call in calls])
    return lambda: next(runs)()


def main() -> None:
    # Libraries log to standard output, which would garble the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    name, threads, library = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    is_ours = name in INTERFACES
    worker = Worker(interface_ways(name, threads, library) if is_ours else peer_ways(name, threads))
    for line in sys.stdin:
        case = json.loads(line)
        timing = worker.prepare(**case) if case else worker.time_round()
        print(json.dumps(dataclasses.asdict(timing)), file=replies, flush=True)


if __name__ == "__main__":
    main()
