"""Names for the annotations."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

# An array that gives the result its kind: NumPy in, NumPy out; torch in, torch out.
Array = TypeVar("Array")
# Anything with DLPack or the buffer protocol.
AnyArray: TypeAlias = Any
# A NumPy or torch dtype, or a name such as "bfloat16" or "bf16".
DType: TypeAlias = object
# One value for all dimensions, or one for each.
Sizes: TypeAlias = int | Sequence[int]
Activation: TypeAlias = Literal["none", "relu", "gelu", "gelu_tanh", "silu"]
Math: TypeAlias = Literal["strict", "tf32", "reduced"]
