"""Matrix products."""

from collections.abc import Sequence

import numpy

from opsel import _native
from opsel._native import Packed, run
from opsel._types import Activation, AnyArray, Array, DType, Math


def pack(weights: AnyArray, *, input_dtype: DType = None, algo: str | None = None) -> Packed:
    """Copy `weights` into the form that the kernels read, for use wherever weights are taken.

    One copy serves any number of rows, with any bias and activation. It is a snapshot: later
    changes to `weights` do not reach it. `input_dtype` is the type of what will be multiplied by
    the weights, when it is not theirs. `algo` asks for the form that one algorithm reads.
    """
    return _native.pack(weights, input_dtype, algo)


def matmul(
    a: Array,
    b: AnyArray | Packed,
    bias: AnyArray | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    activation: Activation | None = None,
    a_scale: AnyArray | None = None,
    b_scale: AnyArray | None = None,
    math: Math | None = None,
    dtype: DType = None,
    out: Array | None = None,
    algo: str | None = None,
) -> Array:
    """Return `activation(alpha * (a @ b) + beta * bias)`, with NumPy's broadcasting.

    float32 `a` may meet bfloat16 or float16 `b`, and half inputs may give `dtype` float32. int8 or
    uint8 times int8 gives exact int32, or floats with the float32 scales `a_scale` for each row
    and `b_scale` for each column. `out` may be `bias` itself. `math` permits less precision.
    """
    inputs = {"a": a, "b": b, "bias": bias, "a_scale": a_scale, "b_scale": b_scale}
    attributes: dict[str, object] = {
        "alpha": alpha,
        "beta": beta,
        "activation": activation,
        "math": math,
    }
    return run("matmul", inputs, attributes, out, dtype, algo)


def _offsets(ptr: AnyArray | Sequence[int]) -> AnyArray:
    return numpy.array(ptr) if isinstance(ptr, (list, tuple, range)) else ptr


def segment_matmul(
    x: Array,
    ptr: AnyArray | Sequence[int],
    w: AnyArray | Packed,
    bias: AnyArray | None = None,
    *,
    activation: Activation | None = None,
    dtype: DType = None,
    out: Array | None = None,
    algo: str | None = None,
) -> Array:
    """Multiply rows `ptr[g]:ptr[g + 1]` of `x[N, K]` by `w[g]` and add `bias[g]`, for each g.

    `w` is `[G, K, M]` and `bias` is `[G, M]`. `ptr` holds G + 1 int32 or int64 offsets that start
    at 0 and never fall. Rows after the last offset become zero.
    """
    inputs = {"x": x, "ptr": _offsets(ptr), "w": w, "bias": bias}
    return run("segment_matmul", inputs, {"activation": activation}, out, dtype, algo)


def segment_matmul_weight_grad(
    x: Array,
    ptr: AnyArray | Sequence[int],
    grad: AnyArray,
    *,
    dtype: DType = None,
    out: Array | None = None,
    algo: str | None = None,
) -> Array:
    """Return the gradient `[G, K, M]` of `segment_matmul`'s weights: `x.T @ grad` by segment."""
    inputs = {"x": x, "ptr": _offsets(ptr), "grad": grad}
    return run("segment_matmul_weight_grad", inputs, {}, out, dtype, algo)


def grouped_matmul(
    inputs: Sequence[Array],
    others: Sequence[AnyArray | Packed],
    biases: Sequence[AnyArray] | None = None,
    *,
    activation: Activation | None = None,
    dtype: DType = None,
    out: Sequence[Array] | None = None,
    algo: str | None = None,
) -> list[Array]:
    """Return `inputs[i] @ others[i] + biases[i]` for matrices of unrelated shapes, in one call.

    Each list has one type. Either all of `others` are packed or none is.
    """
    lists = {"inputs": inputs, "others": others, "biases": biases, "out": out}
    for name, arrays in lists.items():
        if arrays is not None and len(arrays) != len(inputs):
            raise ValueError(f"there are {len(inputs)} inputs, but {len(arrays)} of {name}")
    if len(inputs) == 0:
        return []
    operands: dict[str, object] = {"a": inputs, "b": others, "bias": biases}
    attributes: dict[str, object] = {"activation": activation}
    return _native.run_lists("grouped_matmul", operands, attributes, out, dtype, algo)
