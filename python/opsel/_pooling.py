"""Pooling. Images are N x C x 1 to 3 spatial dimensions, with any strides."""

from collections.abc import Sequence
from typing import Any, Literal, overload

from opsel._native import run
from opsel._types import AnyArray, Array, Sizes


def window_of(
    kernel: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> dict[str, object]:
    return {
        "kernel": kernel,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "ceil_mode": ceil_mode,
    }


def _spatial(input_shape: Sequence[int], grad: AnyArray) -> tuple[int, ...]:
    shape = tuple(input_shape)
    pooled = tuple(getattr(grad, "shape", shape))
    if len(shape) != len(pooled) or shape[:2] != pooled[:2]:
        raise ValueError(f"input_shape {shape} lacks the rank, batch or channels of grad {pooled}")
    return shape[2:]


@overload
def max_pool(
    x: Array,
    kernel: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    *,
    ceil_mode: bool = ...,
    return_indices: Literal[False] = ...,
    out: Array | None = ...,
    algo: str | None = ...,
) -> Array: ...
@overload
def max_pool(
    x: Array,
    kernel: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    *,
    ceil_mode: bool = ...,
    return_indices: Literal[True],
    out: tuple[Array, Array] | None = ...,
    algo: str | None = ...,
) -> tuple[Array, Array]: ...
def max_pool(
    x: Any,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    ceil_mode: bool = False,
    return_indices: bool = False,
    out: Any = None,
    algo: str | None = None,
) -> Any:
    """Return the maximum of each window of `x[N, C, ...]`, in the memory format of `x`.

    `stride` defaults to `kernel`. `padding` may list every start and then every end. NaN wins.
    `return_indices` adds each maximum's int64 position within its channel's plane.
    """
    attributes = window_of(kernel, stride, padding, dilation, ceil_mode)
    attributes["indices"] = return_indices
    return run("max_pool", {"x": x}, attributes, out, None, algo)


def avg_pool(
    x: Array,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    out: Array | None = None,
    algo: str | None = None,
) -> Array:
    """Return the mean of each window, with the arguments of `max_pool`.

    `count_include_pad` counts declared padding, but never the overhang of `ceil_mode`.
    """
    attributes = window_of(kernel, stride, padding, dilation, ceil_mode)
    attributes["count_include_pad"] = count_include_pad
    return run("avg_pool", {"x": x}, attributes, out, None, algo)


@overload
def adaptive_max_pool(
    x: Array,
    size: Sizes,
    *,
    return_indices: Literal[False] = ...,
    out: Array | None = ...,
    algo: str | None = ...,
) -> Array: ...
@overload
def adaptive_max_pool(
    x: Array,
    size: Sizes,
    *,
    return_indices: Literal[True],
    out: tuple[Array, Array] | None = ...,
    algo: str | None = ...,
) -> tuple[Array, Array]: ...
def adaptive_max_pool(
    x: Any, size: Sizes, *, return_indices: bool = False, out: Any = None, algo: str | None = None
) -> Any:
    """Max-pool `x[N, C, ...]` to the spatial `size`. A size of 1 is global pooling."""
    attributes: dict[str, object] = {"size": size, "indices": return_indices}
    return run("adaptive_max_pool", {"x": x}, attributes, out, None, algo)


def adaptive_avg_pool(
    x: Array, size: Sizes, *, out: Array | None = None, algo: str | None = None
) -> Array:
    """Average `x[N, C, ...]` to the spatial `size`. A size of 1 is global pooling."""
    return run("adaptive_avg_pool", {"x": x}, {"size": size}, out, None, algo)


def max_pool_backward(
    grad: Array,
    indices: AnyArray,
    input_shape: Sequence[int],
    *,
    out: Array | None = None,
    algo: str | None = None,
) -> Array:
    """Return the gradient of a max pool's input: `grad` summed at `indices`, and else zero."""
    attributes: dict[str, object] = {"size": _spatial(input_shape, grad)}
    return run("max_pool_backward", {"grad": grad, "indices": indices}, attributes, out, None, algo)


def avg_pool_backward(
    grad: Array,
    input_shape: Sequence[int],
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    out: Array | None = None,
    algo: str | None = None,
) -> Array:
    """Return the gradient of the input of an `avg_pool` with the same arguments."""
    attributes = window_of(kernel, stride, padding, dilation, ceil_mode)
    attributes.update(count_include_pad=count_include_pad, size=_spatial(input_shape, grad))
    return run("avg_pool_backward", {"grad": grad}, attributes, out, None, algo)


def adaptive_avg_pool_backward(
    grad: Array, input_shape: Sequence[int], *, out: Array | None = None, algo: str | None = None
) -> Array:
    """Return the gradient of the input of `adaptive_avg_pool`."""
    attributes: dict[str, object] = {"size": _spatial(input_shape, grad)}
    return run("adaptive_avg_pool_backward", {"grad": grad}, attributes, out, None, algo)
