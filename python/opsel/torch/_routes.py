"""PyTorch's functions in terms of opsel's, with PyTorch's own parameter names.

A route raises ValueError or TypeError for whatever it does not cover, and PyTorch gets the call.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import opsel
from opsel.torch import _weights
from opsel.torch._attention import attention
from opsel.torch._guards import require, require_plain


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    require_plain(input, weight, bias)
    require(weight.dim() == 2)
    return _weights.multiply(weight, True, lambda b: opsel.matmul(input, b, bias))


def _product(rank: int | None, a: Tensor, b: Tensor, bias: Tensor | None, **scales: Any) -> Tensor:
    require_plain(a, b, bias)
    # Unlike matmul, mm and bmm do not broadcast.
    require(rank is None or (a.dim() == b.dim() == rank and a.shape[:-2] == b.shape[:-2]))
    return _weights.multiply(b, False, lambda b: opsel.matmul(a, b, bias, **scales))


def _matmul(rank: int | None, input: Tensor, other: Tensor) -> Tensor:
    return _product(rank, input, other, None)


def _addmm(
    rank: int, input: Tensor, a: Tensor, b: Tensor, /, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return _product(rank, a, b, input, alpha=alpha, beta=beta)


def _pool(rank: int, pool: Callable[..., Any], x: Tensor, *args: Any, **kwargs: Any) -> Any:
    require_plain(x)
    require(x.dim() in (rank + 1, rank + 2))
    if x.dim() == rank + 2:
        return pool(x, *args, **kwargs)
    result = pool(x[None], *args, **kwargs)
    return tuple(each[0] for each in result) if isinstance(result, tuple) else result[0]


def _check_padding(rank: int, kernel: Any, padding: Any) -> None:
    """PyTorch refuses padding that opsel takes."""
    kernels, pads = ([each] if isinstance(each, int) else each for each in (kernel, padding))
    require(len(pads) <= rank)
    require(all(2 * pads[i % len(pads)] <= kernels[i % len(kernels)] for i in range(rank)))


def _max_pool(
    rank: int,
    has_indices: bool,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    _check_padding(rank, kernel_size, padding)
    window = (kernel_size, stride, padding, dilation)
    return _pool(
        rank, opsel.max_pool, input, *window, ceil_mode=ceil_mode, return_indices=has_indices
    )


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    require(divisor_override is None)
    _check_padding(rank, kernel_size, padding)
    flags = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool(rank, opsel.avg_pool, input, kernel_size, stride, padding, **flags)


def _adaptive_max_pool(
    rank: int, has_indices: bool, input: Tensor, output_size: Any, return_indices: bool = False
) -> Any:
    return _pool(rank, opsel.adaptive_max_pool, input, output_size, return_indices=has_indices)


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Tensor:
    return _pool(rank, opsel.adaptive_avg_pool, input, output_size)


def _scan(scan: Callable[..., Any], input: Tensor, dim: int, *, dtype: Any = None) -> Any:
    require_plain(input)
    # PyTorch rounds the input to `dtype` first, which is the same only if it loses nothing.
    require(dtype is None or torch.promote_types(input.dtype, dtype) == dtype)
    require(type(dim) is int)
    return scan(input, dim) if dtype is None else scan(input, dim, dtype=dtype)


def _indexed_scan(name: str, input: Tensor, dim: int) -> Any:
    return getattr(torch.return_types, name)(_scan(getattr(opsel, name), input, dim))


def _table() -> dict[object, tuple[str, Callable[..., Any]]]:
    table: dict[object, tuple[str, Callable[..., Any]]] = {}

    def add(name: str, route: Callable[..., Any], *leading: object) -> None:
        for owner in (torch, Tensor, functional):
            if hasattr(owner, name):
                table[getattr(owner, name)] = name, functools.partial(route, *leading)

    add("linear", _linear)
    for name, rank in {"matmul": None, "__matmul__": None, "mm": 2, "bmm": 3}.items():
        add(name, _matmul, rank)
    add("scaled_dot_product_attention", attention)
    add("addmm", _addmm, 2)
    add("baddbmm", _addmm, 3)
    for rank in (1, 2, 3):
        for suffix in ("", "_with_indices"):
            add(f"max_pool{rank}d{suffix}", _max_pool, rank, bool(suffix))
            add(f"adaptive_max_pool{rank}d{suffix}", _adaptive_max_pool, rank, bool(suffix))
        add(f"avg_pool{rank}d", _avg_pool, rank)
        add(f"adaptive_avg_pool{rank}d", _adaptive_avg_pool, rank)
    del table[torch.adaptive_max_pool1d]  # Unlike its namesake, it always returns indices.
    for name in ("cumsum", "cumprod", "logcumsumexp"):
        add(name, _scan, getattr(opsel, name))
    for name in ("cummax", "cummin"):
        add(name, _indexed_scan, name)
    return table


# For each PyTorch function, its name and its route.
ROUTES = _table()
