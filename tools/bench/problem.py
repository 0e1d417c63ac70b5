"""opsel's problem text, parsed so that the peers can run the very same problem."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

T = TypeVar("T")
Shape = tuple[int, ...]


def integers(text: str, separator: str = "x") -> Shape:
    return tuple(int(part) for part in text.split(separator))


def dense_strides(shape: Shape, layout: str = "") -> Shape:
    """Element strides for the layout `t`, `nhwc` or, by default, row-major."""
    order = list(range(len(shape)))
    if layout == "t":
        order[-2:] = order[-1], order[-2]
    elif layout == "nhwc":
        order.append(order.pop(1))
    return tuple(
        math.prod(shape[inner] for inner in order[order.index(axis) + 1 :])
        for axis in range(len(shape))
    )


@dataclass(frozen=True)
class Operand:
    dtype: str
    shape: Shape
    strides: Shape
    const: bool = False
    channels_last: bool = False
    values: Shape | None = None

    @staticmethod
    def parse(text: str) -> "Operand":
        dtype, extents, *flags = text.split(":")
        shape = integers(extents)
        strides = dense_strides(shape)
        values = None
        for flag in flags:
            if flag in ("t", "nhwc"):
                strides = dense_strides(shape, flag)
            elif flag.startswith("s"):
                strides = integers(flag[1:])
            elif flag.startswith("v"):
                values = integers(flag[1:], ",")
        return Operand(dtype, shape, strides, "const" in flags, "nhwc" in flags, values)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Problem:
    text: str
    operator: str
    operands: dict[str, Operand]  # A repeated name is keyed `a`, `a.1`, `a.2`: see `repeated`.
    attributes: dict[str, str]

    @staticmethod
    def parse(text: str) -> "Problem":
        operator, *words = text.split()
        problem = Problem(text, operator, {}, {})
        seen: Counter[str] = Counter()
        for name, value in (word.split("=") for word in words):
            if ":" in value:
                key = f"{name}.{seen[name]}" if seen[name] else name
                operand = Operand.parse(value)
                if "pool" in operator and operand.strides[1] == 1 < operand.shape[1]:
                    operand = replace(operand, channels_last=True)  # A slice keeps its format.
                problem.operands[key] = operand
                seen[name] += 1
            else:
                problem.attributes[name] = value
        return problem

    @property
    def first(self) -> Operand:
        """The operand whose type and memory format the outputs follow."""
        return next(iter(self.operands.values()))

    def flag(self, name: str, default: bool = False) -> bool:
        return self.attributes[name] == "true" if name in self.attributes else default


def repeated(operands: Mapping[str, T], name: str) -> list[T]:
    """Every operand given under `name`, in order."""
    return [value for key, value in operands.items() if key.partition(".")[0] == name]
