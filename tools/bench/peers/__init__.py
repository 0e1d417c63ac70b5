"""One module per peer, each imported only in an environment that has the peer.

A module has `start(threads)`, and `build(expression, problem, inputs, outputs, via_f32)`, which
turns one of an operator's expressions into a `Call`. With `via_f32` the expression sees half types
as f32: constants are widened beforehand, and the rest by the peer within the timed call.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..arrays import Array

Run = Callable[[], object]


class Unsupported(Exception):
    """This way cannot express the problem."""


@dataclass(frozen=True)
class Call:
    run: Run
    results: Callable[[], list[Array]]  # Runs once and returns the outputs.

    @staticmethod
    def writing(run: Run, outputs: list[Array]) -> "Call":
        def results() -> list[Array]:
            run()
            return outputs

        return Call(run, results)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)
