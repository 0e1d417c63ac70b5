"""`opsel_run`, through ctypes with its arguments made ready."""

import ctypes
import functools
import weakref
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

from ..arrays import Array, element_strides
from ..peers import Call
from ..problem import Problem


class _Operand(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("flags", ctypes.c_uint32),
    )


class _Description(ctypes.Structure):
    _fields_ = (
        ("op", c_char_p),
        ("operands", POINTER(_Operand)),
        ("operand_count", c_size_t),
        ("attributes", POINTER(c_char_p)),
        ("attribute_count", c_size_t),
    )


class _ContextOptions(ctypes.Structure):
    _fields_ = (
        ("device", c_char_p),
        ("threads", c_int32),
        ("max_isa", c_char_p),
        ("cache", c_char_p),
        ("defaults", c_void_p * 8),
    )


class _Opsel:
    def __init__(self, library: Path, threads: int, cache: str) -> None:
        self.api = ctypes.CDLL(str(library / "lib/libopsel.so"))
        self.api.opsel_last_error.restype = c_char_p
        self.api.opsel_problem_operands.restype = POINTER(_Operand)
        options = _ContextOptions(threads=threads, cache=cache.encode())
        self.context = self.make(self, "context", "opsel_context_create", byref(options))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.api.opsel_last_error().decode())

    def make(self, owner: object, kind: str, function: str, *arguments: object) -> c_void_p:
        """A handle that lives as long as `owner`."""
        handle = c_void_p()
        self.check(getattr(self.api, function)(*arguments, byref(handle)))
        weakref.finalize(owner, getattr(self.api, f"opsel_{kind}_destroy"), handle)
        return handle


_open = functools.lru_cache(maxsize=1)(_Opsel)


def build(
    library: Path,
    threads: int,
    cache: str,
    problem: Problem,
    inputs: dict[str, Array],
    outputs: list[Array],
) -> Call:
    opsel = _open(library, threads, cache)
    api, call = opsel.api, _Description(problem.operator.encode())
    parsed = opsel.make(call, "problem", "opsel_problem_parse", problem.text.encode())
    plan = opsel.make(call, "plan", "opsel_plan_create", opsel.context, parsed, None)
    count = c_size_t()
    listed = api.opsel_problem_operands(parsed, byref(count))[: count.value]
    operands = (_Operand * len(listed))(*listed)

    arguments = (c_void_p * (2 * len(listed)))()
    unused = dict(inputs)
    results = iter(outputs)
    for index, operand in enumerate(operands):
        role = operand.name.decode()
        name = next((key for key in unused if key.partition(".")[0] == role), None)
        array = unused.pop(name) if name else next(results)
        operand.strides = (c_int64 * array.ndim)(*element_strides(array))
        if name and problem.operands[name].const:
            packing = (plan, c_size_t(index), c_void_p(array.ctypes.data), None)
            arguments[2 * index + 1] = opsel.make(call, "packed", "opsel_plan_pack", *packing)
        else:
            arguments[2 * index] = array.ctypes.data
    attributes = [each for each in problem.attributes.items() if each[0] != "out"]
    words = [word.encode() for pair in attributes for word in pair]
    call.operands, call.operand_count = operands, len(operands)
    call.attributes, call.attribute_count = (c_char_p * len(words))(*words), len(attributes)

    run = functools.partial(api.opsel_run, opsel.context, byref(call), arguments, None, None)
    opsel.check(run())
    return Call.writing(run, outputs)
