"""Scans and reductions. Each family has one signature, so its members come from one factory."""

from typing import Any, Protocol, TypeVar

from opsel._native import run
from opsel._types import Array, DType, Sizes

_Function = TypeVar("_Function")


class Scan(Protocol):
    def __call__(
        self,
        x: Array,
        dim: int,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        dtype: DType = None,
        out: Array | None = None,
        algo: str | None = None,
    ) -> Array: ...


class IndexedScan(Protocol):
    def __call__(
        self, x: Array, dim: int, *, out: tuple[Array, Array] | None = None, algo: str | None = None
    ) -> tuple[Array, Array]: ...


class Reduction(Protocol):
    def __call__(
        self,
        x: Array,
        dim: Sizes | None = None,
        *,
        keepdim: bool = False,
        dtype: DType = None,
        out: Array | None = None,
        algo: str | None = None,
    ) -> Array: ...


def _named(function: _Function, name: str, doc: str) -> _Function:
    for attribute, value in {"__name__": name, "__qualname__": name, "__doc__": doc}.items():
        setattr(function, attribute, value)
    return function


def _scan(op: str, result: str) -> Scan:
    def scan(
        x: Any,
        dim: int,
        *,
        exclusive: bool = False,
        reverse: bool = False,
        dtype: DType = None,
        out: Any = None,
        algo: str | None = None,
    ) -> Any:
        attributes: dict[str, object] = {"dim": dim, "exclusive": exclusive, "reverse": reverse}
        return run(op, {"x": x}, attributes, out, dtype, algo)

    doc = f"""Return the running {result} along `dim`.

    `exclusive` leaves each element out of its own result, and `reverse` starts from the end.
    `dtype` is the result's type. `out` may be `x` itself.
    """
    return _named(scan, op, doc)


def _indexed_scan(op: str, result: str) -> IndexedScan:
    def scan(x: Any, dim: int, *, out: Any = None, algo: str | None = None) -> Any:
        return run(op, {"x": x}, {"dim": dim}, out, None, algo)

    doc = f"""Return the running {result} along `dim`, and its int64 indices.

    The last of equal values wins, and NaN sticks.
    """
    return _named(scan, op, doc)


def _reduction(op: str, result: str) -> Reduction:
    def reduce(
        x: Any,
        dim: Sizes | None = None,
        *,
        keepdim: bool = False,
        dtype: DType = None,
        out: Any = None,
        algo: str | None = None,
    ) -> Any:
        return run(op, {"x": x}, {"dim": dim, "keepdim": keepdim}, out, dtype, algo)

    doc = f"""Return the {result} over the dimensions `dim`, or over all of them.

    `keepdim` leaves them with size 1. `dtype` is the result's type.
    """
    return _named(reduce, op, doc)


cumsum = _scan("cumsum", "sum (int64 for integers)")
cumprod = _scan("cumprod", "product (int64 for integers)")
logcumsumexp = _scan("logcumsumexp", "logarithm of the sum of exponentials")
cummax = _indexed_scan("cummax", "maximum")
cummin = _indexed_scan("cummin", "minimum")
sum = _reduction("sum", "sum (int64 for integers)")
mean = _reduction("mean", "mean (float32 for integers)")
prod = _reduction("prod", "product (int64 for integers)")
amax = _reduction("amax", "maximum, or NaN if there is one,")
amin = _reduction("amin", "minimum, or NaN if there is one,")
logsumexp = _reduction("logsumexp", "logarithm of the sum of exponentials")
