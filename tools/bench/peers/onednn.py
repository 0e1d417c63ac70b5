"""oneDNN, called directly. An expression adds primitives to a program."""

import ctypes
import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import HALF_TYPES, Array, allocate, element_strides, type_name, widen
from ..problem import Operand, Problem
from ..toolchain import compiled
from . import Call, Unsupported, require

# From dnnl_data_type_t and dnnl_alg_kind_t.
DATA_TYPES = {"f16": 1, "bf16": 2, "f32": 3, "i32": 4, "i8": 5, "u8": 6, "f64": 7}
ACTIVATIONS = {None: 0, "relu": 0x20, "gelu_tanh": 0x2B, "silu": 0x2C, "gelu": 0x31}
POOLINGS = {"max": 0x1FF, "avg_include_padding": 0x2FF, "avg_exclude_padding": 0x3FF}
REDUCTIONS = {"amax": 0x2FFF2, "amin": 0x2FFF3, "sum": 0x2FFF4, "prod": 0x2FFF5, "mean": 0x2FFF6}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    libraries = f"{sys.prefix}/lib"
    linking = ["-shared", "-fPIC", f"{libraries}/libdnnl.so", f"-Wl,-rpath,{libraries}"]
    path = compiled("onednn", ["-isystem", f"{sys.prefix}/include", *linking])
    library = ctypes.CDLL(str(path))
    library.NewProgram.restype = ctypes.c_void_p
    return library


class Program:
    def __init__(self) -> None:
        self._handle = ctypes.c_void_p(_library().NewProgram())
        self._arrays: list[Array] = []  # The primitives point into these.
        self.run = functools.partial(_library().RunProgram, self._handle)
        weakref.finalize(self, _library().DeleteProgram, self._handle)

    def begin_stage(self, side_by_side: bool = False) -> None:
        """With `side_by_side`, the primitives that follow run at once, each on one thread."""
        _library().BeginStage(self._handle, side_by_side)

    def reorder(self, source: Array, target: Array) -> None:
        self._add("AddReorder", source, target)

    def matmul(
        self,
        operands: Sequence[Array | None],
        b_scale: Array | None,
        pack: bool,
        activation: str | None,
    ) -> None:
        """`operands` are a, b, the bias and the output."""
        rank = max(array.ndim for array in operands if array is not None)

        def at_output_rank(array: Array | None) -> Array | None:
            if array is None or array.ndim == rank:
                return array
            return array.reshape((1,) * (rank - array.ndim) + array.shape)

        arrays = map(at_output_rank, operands)
        self._add("AddMatmul", *arrays, b_scale, pack, ACTIVATIONS[activation])

    def pool(self, algorithm: str, x: Array, out: Array, window: Sequence[int]) -> None:
        self._add(
            "AddPooling", x, out, POOLINGS[algorithm], (ctypes.c_int64 * len(window))(*window)
        )

    def reduce(self, operator: str, x: Array, out: Array) -> None:
        require(operator in REDUCTIONS, "no such primitive")
        self._add("AddReduction", x, out, REDUCTIONS[operator])

    def _add(self, function: str, *arguments: Any) -> None:
        add = getattr(_library(), function)
        add.restype = ctypes.c_char_p
        marshalled = (self._tensor(a) if isinstance(a, np.ndarray) else a for a in arguments)
        if error := add(self._handle, *marshalled):
            raise Unsupported(error.decode())

    def _tensor(self, array: Array) -> Any:
        require(type_name(array) in DATA_TYPES, "no such data type")
        self._arrays.append(array)
        dtype = DATA_TYPES[type_name(array)]
        return ctypes.byref(
            _Tensor(array.ctypes.data, dtype, array.ndim, array.shape, element_strides(array))
        )


Expression = Callable[[Problem, Program, dict[str, Array], list[Array]], None]


def start(threads: int) -> None:
    _library()  # It takes the thread count from OMP_NUM_THREADS.


def staged_in_f32(
    expression: Expression,
    problem: Problem,
    program: Program,
    inputs: dict[str, Array],
    outputs: list[Array],
    keep: Sequence[str] = (),
) -> None:
    """Adds `expression` on f32 copies of the half operands, but for those named in `keep`."""

    def f32_like(array: Array) -> Array:
        if type_name(array) not in HALF_TYPES:
            return array
        return allocate(Operand("f32", array.shape, element_strides(array)))

    copies = {name: array if name in keep else f32_like(array) for name, array in inputs.items()}
    for name, array in inputs.items():
        if copies[name] is not array and problem.operands[name].const:
            copies[name][...] = widen(array)
        elif copies[name] is not array:
            program.reorder(array, copies[name])
    results = [f32_like(array) for array in outputs]
    expression(problem, program, copies, results)
    program.begin_stage()
    for result, array in zip(results, outputs, strict=True):
        if result is not array:
            program.reorder(result, array)


def build(
    expression: Expression,
    problem: Problem,
    inputs: dict[str, Array],
    outputs: list[Array],
    via_f32: bool,
) -> Call:
    program = Program()
    if via_f32:
        staged_in_f32(expression, problem, program, inputs, outputs)
    else:
        expression(problem, program, inputs, outputs)

    def results() -> list[Array]:
        program.run()
        return outputs

    return Call(program.run, results)
