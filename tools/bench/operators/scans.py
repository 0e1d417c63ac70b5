"""Scans and reductions, which share their shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import NUMPY_TYPES, Array
from ..cases import FLOATS, Draw, Kind
from ..peers import Run, require
from ..problem import Problem, dense_strides, integers
from .definition import Operator

if TYPE_CHECKING:
    from torch import Tensor

    from ..peers.onednn import Program
    from ..peers.onnxruntime import Graph
    from ..peers.torch import Tensors

SCANS = ("cumsum", "cumprod", "logcumsumexp", "cummax", "cummin")
REDUCTIONS = ("sum", "mean", "prod", "amax", "amin", "logsumexp")

# Cases. A shape function splits a number of elements, and names the axes to work along.

Shaped = tuple[Sequence[int], str]


def joined(numbers: Sequence[int]) -> str:
    return "x".join(map(str, numbers))


def long_vector(draw: Draw, elements: int) -> Shaped:
    return [elements], "0"


def long_rows(draw: Draw, elements: int) -> Shaped:
    rows = draw.size(2, 16)
    return [rows, elements // rows], "1"


def inner_axis(draw: Draw, elements: int) -> Shaped:
    length = draw.size(16, 2048)
    return [elements // length, length], "1"


def outer_axis(draw: Draw, elements: int) -> Shaped:
    width = draw.size(32, 4096)
    return [elements // width, width], "0"


def middle_axis(draw: Draw, elements: int) -> Shaped:
    outer, inner = draw.size(2, 32), draw.size(8, 256)
    return [outer, elements // (outer * inner), inner], "1"


def around_channels(draw: Draw, elements: int) -> Shaped:
    batch, channels = draw.size(4, 32), draw.size(16, 256)
    return [batch, channels, elements // (batch * channels)], "0x2"


SHAPES = (long_vector, long_rows, inner_axis, outer_axis, middle_axis)


def kind(
    family: str,
    name: str,
    operators: Sequence[str],
    shapes: Sequence[Callable[[Draw, int], Shaped]] = SHAPES,
    dtypes: Sequence[str] = FLOATS,
    elements: tuple[int, int] = (500_000, 5_000_000),
) -> Kind:
    def text(draw: Draw, dtype: str) -> str:
        shape, dim = draw.choice(shapes)(draw, draw.size(*elements))
        return f"{draw.choice(operators)} x={dtype}:{joined(shape)} dim={dim}"

    return Kind(family, name, text, dtypes)


# The wide kinds draw from the whole space, and not only from the shapes that models use most.

INTEGERS = ("i8", "u8", "i16", "i32", "i64", "bool")
COMPLEX = ("c64", "c128")


def is_extremum(operator: str) -> bool:
    return operator.endswith(("max", "min"))


def any_shape(draw: Draw, elements: int) -> list[int]:
    shape: list[int] = []
    for _ in range(draw.one_of(0, 1, 1, 1, 2, 2, 2, 3, 3, 4)):
        room = max(2, elements // math.prod(shape) // 2)
        shape.append(draw.size(2, min(room, draw.one_of(15, 15, 128, 4096))))
    shape.append(max(2, elements // math.prod(shape)))
    draw.shuffle(shape)
    return shape


def any_strides(draw: Draw, shape: list[int]) -> Sequence[int]:
    layout = draw.choice(("", "", "", "", "", "t", "nhwc", "sliced"))
    if layout != "sliced":
        return dense_strides(tuple(shape), layout if shape[1:] else "")
    whole, axis = list(shape), draw.randrange(len(shape))
    step = draw.one_of(1, 1, 2)
    whole[axis] = shape[axis] * step + (draw.size(1, shape[axis]) if step == 1 else 0)
    return [s * (step if i == axis else 1) for i, s in enumerate(dense_strides(tuple(whole)))]


def any_output(draw: Draw, operator: str, dtype: str) -> str:
    """Empty for the default, which is left implicit wherever PyTorch has the same."""
    is_fractional = operator == "mean" or operator.endswith("exp")
    options: Sequence[str] = COMPLEX if dtype in COMPLEX else (*FLOATS, "f32", "f64")
    if dtype in INTEGERS and not is_fractional:
        options = (dtype, "i32", "f32")
    if not is_extremum(operator) and draw.random() < 0.2:
        return f"out={draw.choice(options)}"
    return "out=f32" if dtype in INTEGERS and is_fractional else ""


def wide_kinds(operator: str) -> list[Kind]:
    others = ("f64", *INTEGERS, *(() if is_extremum(operator) else COMPLEX))

    def text(draw: Draw, dtype: str) -> str:
        largest = 2_000_000 if operator.endswith("exp") else 20_000_000
        shape = any_shape(draw, draw.size(draw.one_of(30, 10_000, 10_000), largest))
        axes = range(len(shape))
        flags: Sequence[str]
        if operator in SCANS:
            dims = [draw.choice(axes)]
            flags = () if is_extremum(operator) else ("exclusive", "reverse")
        else:
            count = 1 if operator == "prod" else draw.choice((1, draw.randint(1, len(shape))))
            dims, flags = sorted(draw.sample(axes, count)), ("keepdim",)
        strides = any_strides(draw, shape)
        layout = "" if strides == dense_strides(tuple(shape)) else f":s{joined(strides)}"
        options = [f"{flag}=true" for flag in flags if draw.random() < 0.2]
        options.append(any_output(draw, operator, dtype))
        return (
            f"{operator} x={dtype}:{joined(shape)}{layout} dim={joined(dims)} {' '.join(options)}"
        )

    return [
        Kind("wide_fold", operator, text),
        Kind("wide_fold", f"{operator} of other types", text, others),
    ]


KINDS = [
    *(kind("scan", shape.__name__.replace("_", " "), ["cumsum"], [shape]) for shape in SHAPES),
    kind("scan", "product", ["cumprod"]),
    kind("scan", "log-sum-exp", ["logcumsumexp"], elements=(200_000, 800_000)),
    kind("scan", "extremum", ["cummax", "cummin"]),
    *(
        kind("reduce", shape.__name__.replace("_", " "), ["sum", "mean"], [shape])
        for shape in (*SHAPES, around_channels)
    ),
    kind("reduce", "product", ["prod"]),
    kind("reduce", "log-sum-exp", ["logsumexp"]),
    kind("reduce", "extremum", ["amax", "amin"]),
    kind("untuned", "cumsum", ["cumsum"], dtypes=("f64", "i32", "i64", "bool", "c64")),
    kind("untuned", "cummax", ["cummax", "cummin"], dtypes=("f64", "i16")),
    kind("untuned", "sum", ["sum"], dtypes=("f64", "u8", "i64", "bool", "c64", "c128")),
    kind("untuned", "amax", ["amax", "amin"], dtypes=("f64", "i8", "i32", "bool")),
    kind("untuned", "product", ["prod", "cumprod"], dtypes=("f64",)),
    kind("untuned", "log-sum-exp", ["logsumexp", "logcumsumexp"], dtypes=("f64",)),
    *(each for operator in SCANS + REDUCTIONS for each in wide_kinds(operator)),
]

# Meaning


def axes(problem: Problem) -> tuple[int, ...]:
    return integers(problem.attributes["dim"])


def factors_near_one(problem: Problem, rng: np.random.Generator) -> dict[str, Array]:
    """Exact in bf16, and so seldom other than 1 that no product drifts out of range."""
    shape = problem.first.shape
    length = math.prod(shape[axis] for axis in axes(problem))
    noise = rng.uniform(-1, 1, shape)
    if problem.first.dtype in INTEGERS:
        return {"x": 1 + (np.abs(noise) < 2 / length)}
    return {"x": 1 + np.sign(noise) * (np.abs(noise) < 1024 / length) / 128}


# PyTorch


IDENTITIES = {"cumsum": 0, "cumprod": 1, "logcumsumexp": -math.inf}


def torch_call(problem: Problem, x: Tensor, dtype: Any, **out: Any) -> Callable[[], Any]:
    """PyTorch has no exclusive or reverse scans, so those shift and flip their input."""
    import torch

    dim = axes(problem)
    function = getattr(torch, problem.operator)
    arguments = [dim if dim[1:] else dim[0]]
    if problem.operator in REDUCTIONS:
        arguments.append(problem.flag("keepdim"))
    takes_dtype = not is_extremum(problem.operator) and not problem.operator.endswith("exp")
    options = out | {"dtype": dtype} if takes_dtype else out
    exclusive, reverse = problem.flag("exclusive"), problem.flag("reverse")
    if not exclusive and not reverse and (takes_dtype or dtype == x.dtype):
        return partial(function, x, *arguments, **options)

    def run() -> Any:
        given = (x.flip(dim) if reverse else x).to(dtype)
        if exclusive:
            given = given.roll(1, dim)
            given.select(dim[0], 0).fill_(IDENTITIES[problem.operator])
        result = function(given, *arguments, **options)
        return result.flip(dim) if reverse else result

    return run


def reference(problem: Problem, x: Tensors) -> Any:
    import torch

    exact = dtype = x["x"].dtype
    if problem.first.dtype in INTEGERS and not is_extremum(problem.operator):
        out = problem.attributes.get("out", "i64")
        exact = getattr(torch, NUMPY_TYPES[out].name) if out in INTEGERS else torch.float64
        dtype = torch.int64 if out in INTEGERS else exact
    result = torch_call(problem, x["x"], dtype)()
    return result if exact == dtype else result.to(exact)


def torch_plain(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    out = tuple(outputs) if outputs[1:] else outputs[0]
    return torch_call(problem, x["x"], outputs[0].dtype, out=out)


# oneDNN


def onednn_reduction(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    kept = [1 if axis in axes(problem) else n for axis, n in enumerate(problem.first.shape)]
    program.reduce(problem.operator, x["x"], outputs[0].reshape(kept))


# ONNX Runtime

ONNX_NODES = {
    "cumsum": "CumSum",
    "cumprod": "CumProd",
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "prod": "ReduceProd",
    "amax": "ReduceMax",
    "amin": "ReduceMin",
    "logsumexp": "ReduceLogSumExp",
}


def onnx_plain(problem: Problem, graph: Graph, x: dict[str, str]) -> list[str]:
    require(problem.operator in ONNX_NODES, "no such operator")
    require(min(problem.first.strides) == 1, "no strided inputs")
    require(problem.attributes.get("out") in (None, problem.first.dtype), "no other output type")
    node, dim = ONNX_NODES[problem.operator], axes(problem)
    if node == "CumProd":
        graph.opset = 26
    if problem.operator in SCANS:
        flags = {name: problem.flag(name) for name in ("exclusive", "reverse")}
        return [graph.node(node, x["x"], graph.integers(dim[0]), **flags)]
    return [graph.node(node, x["x"], graph.integers(dim), keepdims=problem.flag("keepdim"))]


OPERATORS = {
    name: Operator(
        reference,
        torch={name: torch_plain},
        onednn={"reduction": onednn_reduction} if name in REDUCTIONS else {},
        onnxruntime={ONNX_NODES.get(name, name): onnx_plain},
        special_inputs=factors_near_one if name.endswith("prod") else lambda *_: {},
    )
    for name in SCANS + REDUCTIONS
}
