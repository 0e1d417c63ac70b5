"""Pooling of every rank, type, layout, window and size, to find cliffs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ..cases import FLOATS, Draw, Kind
from ..problem import dense_strides

REALS = (*FLOATS, "f64")
INTEGERS = ("i8", "u8", "i16", "i32", "i64")
MOST_TAPS = 40_000_000  # In all windows together. Some peers take nanoseconds for each.


def listed(values: Sequence[int]) -> str:
    return "x".join(map(str, values))


# Shapes

Shape = Callable[[Draw], list[int]]


def with_planes(draw: Draw, sides: list[int], elements: tuple[int, int]) -> list[int]:
    planes = max(1, draw.size(*elements) // math.prod(sides))
    channels = draw.size(min(planes, 4), min(planes, 2048))
    return [planes // channels, channels, *sides]


def any_sides(draw: Draw, rank: int = 0) -> list[int]:
    rank = rank or draw.one_of(1, 2, 2, 3)
    return [draw.size(*{1: (16, 50_000), 2: (6, 300), 3: (4, 48)}[rank]) for _ in range(rank)]


def ordinary(draw: Draw, rank: int = 0) -> list[int]:
    return with_planes(draw, any_sides(draw, rank), (20_000, 2_000_000))


def few_channels(draw: Draw) -> list[int]:
    sides = draw.choice(([draw.size(2000, 500_000)], [draw.size(28, 900), draw.size(28, 900)]))
    return [draw.one_of(1, 1, 2, 5), draw.randint(1, 3), *sides]


def tiny_planes(draw: Draw) -> list[int]:
    sides = [draw.randint(2, 7) for _ in range(draw.one_of(1, 2, 2, 3))]
    return with_planes(draw, sides, (20_000, 1_000_000))


def tiny(draw: Draw) -> list[int]:
    return with_planes(draw, [draw.size(3, 20) for _ in range(draw.randint(1, 2))], (20, 5000))


def beyond_cache(draw: Draw) -> list[int]:
    return with_planes(draw, [draw.size(20, 600), draw.size(20, 600)], (12_000_000, 24_000_000))


def strides_of_slice(draw: Draw, shape: list[int], layout: str) -> str:
    """Some of the channels, a crop, or every other element along one dimension."""
    whole, steps, dim = list(shape), [1] * len(shape), draw.choice((1, 1, -1, -1, 2))
    if draw.random() < 0.3:
        whole[dim], steps[dim] = 2 * shape[dim], 2
    else:
        whole[dim] += draw.size(1, shape[dim])
    strides = zip(dense_strides(tuple(whole), layout), steps, strict=True)
    return "s" + listed([stride * step for stride, step in strides])


# Windows


@dataclass(frozen=True)
class Axis:
    kernel: int
    stride: int
    padding: int = 0
    dilation: int = 1

    def outputs(self, side: int, ceil_mode: bool) -> int:
        room = side + 2 * self.padding - (self.kernel - 1) * self.dilation - 1
        count = (-(-room // self.stride) if ceil_mode else room // self.stride) + 1
        return count - ((count - 1) * self.stride >= side + self.padding)


Windows = Callable[[Draw, list[int]], list[Axis]]


def common(draw: Draw, sides: list[int]) -> list[Axis]:
    axis = draw.choice((Axis(2, 2), Axis(2, 1), Axis(3, 2, 1), Axis(3, 1, 1), Axis(4, 4)))
    return [axis if axis.kernel <= side else Axis(side, 1) for side in sides]


def unequal(draw: Draw, sides: list[int]) -> list[Axis]:
    """The stride may be above the window."""
    kernels = [min(draw.size(1, 9), side) for side in sides]
    return [Axis(k, draw.size(1, k + 2), draw.randint(0, k // 2)) for k in kernels]


def dilated(draw: Draw, sides: list[int]) -> list[Axis]:
    def axis(side: int) -> Axis:
        kernel = min(draw.size(2, 5), side // 2)
        dilation = min(draw.size(2, 8), side // kernel)
        return Axis(kernel, draw.one_of(1, 1, 2, 3), draw.randint(0, kernel // 2), dilation)

    return list(map(axis, sides))


def huge(draw: Draw, sides: list[int]) -> list[Axis]:
    kernels = [draw.size(max(side // 12, min(side, 10)), side) for side in sides]
    return [Axis(k, draw.choice((k, draw.size(1, k))), draw.one_of(0, k // 2)) for k in kernels]


def mixed(draw: Draw, sides: list[int]) -> list[Axis]:
    return draw.choice((common, unequal))(draw, sides)


# Problems


def sliding(
    draw: Draw,
    dtype: str,
    operators: Sequence[str] = ("max_pool", "max_pool indices=true", "avg_pool"),
    shapes: Shape = ordinary,
    windows: Windows = mixed,
    sliced: bool = False,
) -> str:
    operator = draw.choice(operators)
    # The benchmark's own reference has no ceil mode for a dilated average.
    ceil_mode = windows is not dilated and draw.random() < 0.25
    while True:
        shape = shapes(draw)
        axes = windows(draw, shape[2:])
        pooled = shape[:2] + [a.outputs(n, ceil_mode) for a, n in zip(axes, shape[2:], strict=True)]
        if math.prod(pooled) * math.prod(axis.kernel for axis in axes) <= MOST_TAPS:
            break
    layout = draw.choice(("", "nhwc"))
    if sliced:
        layout = strides_of_slice(draw, shape, layout)
    if operator == "max_pool_backward":
        indices = operand("i64", pooled, layout)
        return f"{backward(operator, dtype, pooled, shape, layout)} indices={indices}"
    fields = ("kernel", "stride", "padding", "dilation")[: 4 if windows is dilated else 3]
    words = [f"{name}={listed([getattr(axis, name) for axis in axes])}" for name in fields]
    words.append("ceil_mode=true" if ceil_mode else "")
    words.append(draw.maybe("count_include_pad=false") if "avg" in operator else "")
    if operator == "avg_pool_backward":
        return " ".join((backward(operator, dtype, pooled, shape, layout), *words))
    return " ".join((operator, f"x={operand(dtype, shape, layout)}", *words))


def adaptive(draw: Draw, dtype: str, operators: Sequence[str], is_global: bool = False) -> str:
    operator, layout = draw.choice(operators), draw.choice(("", "nhwc"))
    shape = draw.choice((ordinary, ordinary, ordinary, few_channels, tiny_planes))(draw)
    size = [1 if is_global else draw.size(1, side + 1) for side in shape[2:]]
    if operator.endswith("backward"):
        return backward(operator, dtype, shape[:2] + size, shape, layout)
    return f"{operator} x={operand(dtype, shape, layout)} size={listed(size)}"


def operand(dtype: str, shape: list[int], layout: str) -> str:
    return ":".join(filter(None, (dtype, listed(shape), layout)))


def backward(operator: str, dtype: str, pooled: list[int], shape: list[int], layout: str) -> str:
    return f"{operator} grad={operand(dtype, pooled, layout)} size={listed(shape[2:])}"


def kind(name: str, text: Callable[..., str], dtypes: Sequence[str] = REALS, **how: object) -> Kind:
    return Kind("wide_pooling", name, partial(text, **how), dtypes)


ADAPTIVE = ("adaptive_max_pool", "adaptive_max_pool indices=true", *["adaptive_avg_pool"] * 2)
BACKWARD = ("max_pool_backward", "avg_pool_backward")

KINDS = [
    kind("1-D", sliding, shapes=partial(ordinary, rank=1)),
    kind("2-D", sliding, shapes=partial(ordinary, rank=2), windows=unequal),
    kind("3-D", sliding, shapes=partial(ordinary, rank=3)),
    kind("dilated", sliding, windows=dilated),
    kind("huge window", sliding, windows=huge),
    kind("few channels", sliding, shapes=few_channels),
    kind("tiny planes", sliding, shapes=tiny_planes),
    kind("tiny", sliding, FLOATS, shapes=tiny),
    kind("beyond the cache", sliding, ("f32", "bf16"), shapes=beyond_cache),
    kind("sliced", sliding, sliced=True),
    kind("integers", sliding, INTEGERS),
    kind("adaptive", adaptive, (*REALS, "u8"), operators=ADAPTIVE),
    kind("global", adaptive, (*REALS, "i8"), operators=ADAPTIVE, is_global=True),
    kind("max backward", sliding, operators=BACKWARD[:1]),
    kind("avg backward", sliding, operators=BACKWARD[1:]),
    kind("backward, few channels", sliding, FLOATS, operators=BACKWARD, shapes=few_channels),
    kind("adaptive backward", adaptive, operators=["adaptive_avg_pool_backward"]),
]
