"""NumPy arrays with an operand's type and strides: the form in which every peer gets its data."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .problem import Operand

Array: TypeAlias = NDArray[Any]

# NumPy has no bfloat16, and opsel no uint16, so the one can hold the other's bits.
NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f64": np.dtype("float64"),
    "f32": np.dtype("float32"),
    "f16": np.dtype("float16"),
    "bf16": np.dtype("uint16"),
    "i8": np.dtype("int8"),
    "u8": np.dtype("uint8"),
    "i16": np.dtype("int16"),
    "i32": np.dtype("int32"),
    "i64": np.dtype("int64"),
    "bool": np.dtype("bool"),
    "c64": np.dtype("complex64"),
    "c128": np.dtype("complex128"),
}
HALF_TYPES = ("bf16", "f16")
CACHE_LINE = 64


def type_name(array: Array) -> str:
    return next(name for name, dtype in NUMPY_TYPES.items() if dtype == array.dtype)


def element_strides(array: Array) -> tuple[int, ...]:
    return tuple(stride // array.itemsize for stride in array.strides)


def byte_count(operand: Operand) -> int:
    return operand.size * int(NUMPY_TYPES[operand.dtype].itemsize)


def allocate(operand: Operand, values: Array | None = None) -> Array:
    """An array aligned to a cache line, holding `values` or else zeros."""
    dtype = NUMPY_TYPES[operand.dtype]
    strides = [stride * dtype.itemsize for stride in operand.strides]
    span = max((n * s for n, s in zip(operand.shape, strides, strict=True)), default=dtype.itemsize)
    storage = np.zeros(span + CACHE_LINE, np.uint8)
    array: Array = np.ndarray(
        operand.shape, dtype, storage, -storage.ctypes.data % CACHE_LINE, strides
    )
    if values is not None:
        array[...] = values
    return array


def encode(values: Array, dtype: str) -> Array:
    """Converts numbers to `dtype`. bf16 is truncated, which is as good for random inputs."""
    if dtype == "bf16":
        return (values.astype(np.float32, copy=False).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(NUMPY_TYPES[dtype], copy=False)


def widen(array: Array) -> Array:
    """Half types as f32, and any other as it is."""
    if type_name(array) == "bf16":
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32) if type_name(array) == "f16" else array


def uniform(operand: Operand, rng: np.random.Generator) -> Array:
    """Random values: in [-1, 1], or over a byte's range so that saturating kernels are caught."""
    kind = "f" if operand.dtype == "bf16" else NUMPY_TYPES[operand.dtype].kind
    if kind in "iub":
        low, high = {"i": (-128, 128), "u": (0, 256), "b": (0, 2)}[kind]
        return rng.integers(low, high, operand.shape, np.int16)
    real = rng.random(operand.shape, np.float32) * 2 - 1
    return real + 1j * rng.uniform(-1, 1, operand.shape) if kind == "c" else real
