"""Scans and reductions, which share their shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..cases import FLOATS, Draw, Kind
from ..peers import Run, require
from ..problem import Problem, integers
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
        return f"{draw.choice(operators)} x={dtype}:{'x'.join(map(str, shape))} dim={dim}"

    return Kind(family, name, text, dtypes)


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
]

# Meaning


def axes(problem: Problem) -> tuple[int, ...]:
    return integers(problem.attributes["dim"])


def factors_near_one(problem: Problem, rng: np.random.Generator) -> dict[str, Array]:
    """Exact in bf16, and so seldom other than 1 that no product drifts out of range."""
    shape = problem.first.shape
    share = min(1.0, 1024 / math.prod(shape[axis] for axis in axes(problem)))
    noise = rng.uniform(-1, 1, shape)
    return {"x": 1 + np.sign(noise) * (np.abs(noise) < share) / 128}


# PyTorch


def torch_call(problem: Problem, x: Tensors) -> partial[Any]:
    import torch

    dim = axes(problem)
    call = partial(getattr(torch, problem.operator), x["x"], dim if len(dim) > 1 else dim[0])
    return call if problem.operator in SCANS else partial(call, problem.flag("keepdim"))


def reference(problem: Problem, x: Tensors) -> Any:
    return torch_call(problem, x)()


def torch_plain(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    return partial(torch_call(problem, x), out=tuple(outputs) if outputs[1:] else outputs[0])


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
    node, dim = ONNX_NODES[problem.operator], axes(problem)
    if node == "CumProd":
        graph.opset = 26
    if problem.operator in SCANS:
        return [graph.node(node, x["x"], graph.integers(dim[0]))]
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
