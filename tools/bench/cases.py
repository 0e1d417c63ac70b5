"""Kinds of problem, and how cases are drawn from them."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

FLOATS = ("f32", "bf16", "f16")


class Draw(random.Random):
    def size(self, low: int, high: int, multiple: int = 1) -> int:
        """Log-uniform, so that small sizes are as likely as large ones."""
        value = math.exp(self.uniform(math.log(low), math.log(high)))
        return max(1, round(value / multiple)) * multiple

    def one_of(self, *options: int) -> int:
        return self.choice(options)

    def maybe(self, text: str) -> str:
        return self.choice(("", text))


@dataclass(frozen=True)
class Kind:
    family: str
    name: str
    problem_text: Callable[[Draw, str], str]  # Takes the data type.
    dtypes: Sequence[str] = FLOATS
    cold: bool = False  # Whether constant weights come from memory and not from a cache.


@dataclass(frozen=True)
class Case:
    family: str
    kind: str
    dtype: str
    text: str
    cold: bool


def draw_cases(kinds: Sequence[Kind], seed: str, count: int | None = None) -> list[Case]:
    """`count` cases; by default, each kind once in each of its types.

    Kinds and types take turns, so a short list still has a spread of both. Each case has a seed of
    its own, so adding a kind leaves the other cases as they were.
    """

    def endless() -> Iterator[Case]:
        for lap in itertools.count():
            for turn in range(max(len(kind.dtypes) for kind in kinds)):
                for position, kind in enumerate(kinds):
                    if turn < len(kind.dtypes):
                        dtype = kind.dtypes[(position + turn) % len(kind.dtypes)]
                        draw = Draw(f"{seed} {kind.family} {kind.name} {dtype} {lap}")
                        text = " ".join(kind.problem_text(draw, dtype).split())
                        yield Case(kind.family, kind.name, dtype, text, kind.cold)

    return list(itertools.islice(endless(), count or sum(len(kind.dtypes) for kind in kinds)))
