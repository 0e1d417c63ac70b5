"""Pooling as convolutional networks use it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..cases import FLOATS, Draw, Kind


def feature_map(
    draw: Draw, sides: tuple[int, int], elements: tuple[int, int] = (300_000, 3_000_000)
) -> tuple[int, int, int, int]:
    height = draw.size(*sides)
    width = draw.choice((height, draw.size(*sides)))
    planes = max(16, draw.size(*elements) // (height * width))
    channels = draw.size(16, min(planes, 1024), 8)
    return max(1, planes // channels), channels, height, width


def operand(dtype: str, shape: Sequence[int], layout: str) -> str:
    return f"{dtype}:{'x'.join(map(str, shape))}{layout}"


def square(kernel: int, stride: int, padding: int) -> str:
    return f"kernel={kernel}x{kernel} stride={stride} padding={padding}"


def max_2x2(draw: Draw, dtype: str, layout: str) -> str:
    return f"max_pool x={operand(dtype, feature_map(draw, (14, 224)), layout)} {square(2, 2, 0)}"


def max_3x3(draw: Draw, dtype: str, layout: str) -> str:
    x = operand(dtype, feature_map(draw, (14, 150)), layout)
    window = draw.choice((square(3, 2, 1), square(3, 2, 0) + draw.maybe(" ceil_mode=true")))
    return f"max_pool x={x} {window}"


def same_size(draw: Draw, dtype: str, layout: str, operator: str, kernels: Sequence[int]) -> str:
    x = operand(dtype, feature_map(draw, (13, 64), (100_000, 600_000)), layout)
    kernel = draw.choice(kernels)
    counting = draw.maybe("count_include_pad=false") if operator == "avg_pool" else ""
    return f"{operator} x={x} {square(kernel, 1, kernel // 2)} {counting}"


max_large = partial(same_size, operator="max_pool", kernels=(5, 7, 9, 11, 13))
avg_same_size = partial(same_size, operator="avg_pool", kernels=(3, 3, 5, 7, 9))


def avg_strided(draw: Draw, dtype: str, layout: str) -> str:
    window = draw.choice((square(2, 2, 0), square(3, 2, 1), square(5, 3, 0)))
    return f"avg_pool x={operand(dtype, feature_map(draw, (14, 112)), layout)} {window}"


def adaptive(draw: Draw, dtype: str, layout: str) -> str:
    operator = draw.choice(("adaptive_avg_pool", "adaptive_avg_pool", "adaptive_max_pool"))
    size = draw.one_of(1, 1, 1, 3, 6)
    return f"{operator} x={operand(dtype, feature_map(draw, (7, 40)), layout)} size={size}x{size}"


def odd_width(draw: Draw, dtype: str, layout: str) -> str:
    batch, channels, height, width = feature_map(draw, (7, 75))
    x = operand(dtype, (batch, channels + draw.randint(1, 7), height | 1, width | 1), layout)
    return f"max_pool x={x} {square(3, draw.one_of(1, 2), 1)}"


def with_indices(draw: Draw, dtype: str, layout: str, of: Callable[[Draw, str, str], str]) -> str:
    return f"{of(draw, dtype, layout)} indices=true"


def backward(draw: Draw, dtype: str, layout: str, operator: str, overlap: bool) -> str:
    batch, channels, height, width = feature_map(draw, (14, 112))
    kernel, stride, padding = (3, 2, 1) if overlap else (2, 2, 0)
    pooled = [(side + 2 * padding - kernel) // stride + 1 for side in (height, width)]
    shape = batch, channels, *pooled
    if operator == "max_pool_backward":
        rest = f"indices={operand('i64', shape, layout)}"
    else:
        rest = square(kernel, stride, padding)
    return f"{operator} grad={operand(dtype, shape, layout)} {rest} size={height}x{width}"


def kinds_in_layout(name: str, layout: str) -> list[Kind]:
    def kind(
        family: str, label: str, text: Callable[..., str], dtypes: Sequence[str] = FLOATS, **kw: Any
    ) -> Kind:
        return Kind(family, f"{label} {name}", partial(text, layout=layout, **kw), dtypes)

    family = f"pool_{name}"
    return [
        kind(family, "max 2x2", max_2x2),
        kind(family, "max 3x3", max_3x3),
        kind(family, "max large", max_large),
        kind(family, "avg strided", avg_strided),
        kind(family, "avg same size", avg_same_size),
        kind(family, "adaptive", adaptive),
        kind(family, "odd width", odd_width),
        kind("pool_indices", "2x2", with_indices, of=max_2x2),
        kind("pool_indices", "3x3", with_indices, of=max_3x3),
        kind("pool_indices", "large", with_indices, of=max_large),
        kind("pool_indices", "odd width", with_indices, of=odd_width),
        kind("backward", "max 2x2", backward, operator="max_pool_backward", overlap=False),
        kind("backward", "max 3x3", backward, operator="max_pool_backward", overlap=True),
        kind("backward", "avg 2x2", backward, operator="avg_pool_backward", overlap=False),
        kind("backward", "avg 3x3", backward, operator="avg_pool_backward", overlap=True),
        kind("untuned", "max pool", max_3x3, ("f64", "u8", "i32")),
        kind("untuned", "avg pool", avg_strided, ("f64",)),
    ]


KINDS = kinds_in_layout("nchw", "") + kinds_in_layout("nhwc", ":nhwc")
