"""segment_matmul, its weight gradient and grouped_matmul: many products of unrelated sizes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..arrays import HALF_TYPES, Array, byte_count, type_name
from ..cases import Draw, Kind
from ..peers import Run, require
from ..problem import Problem, repeated
from .definition import Operator, input_bytes
from .matmul import (
    BYTES,
    activation_of,
    exact_product,
    is_unscaled,
    onednn_product,
    onnx_product,
    torch_epilogue,
    torch_product,
)

if TYPE_CHECKING:
    from torch import Tensor

    from ..peers.onednn import Program
    from ..peers.onnxruntime import Graph
    from ..peers.torch import Tensors

# Cases


def segment_text(
    dtype: str, rows: Sequence[int], k: int, m: int, weights: str, bias: bool = False
) -> str:
    count = len(rows)
    offsets = ",".join(map(str, itertools.accumulate(rows, initial=0)))
    return (
        f"segment_matmul x={dtype}:{sum(rows)}x{k} ptr=i64:{count + 1}:v{offsets} "
        f"w={dtype}:{count}x{k}x{m}{weights} {f'bias={dtype}:{count}x{m}' if bias else ''}"
    )


def skewed(draw: Draw, dtype: str, bias: bool = False) -> str:
    """A relational graph's edge types: a few hold most of the rows."""
    count, largest = draw.size(100, 400), draw.size(300, 2000)
    rows = [largest // rank for rank in draw.sample(range(1, count + 1), count)]
    k, m = draw.size(16, 128, 16), draw.size(16, 128, 16)
    return segment_text(dtype, rows, k, m, draw.maybe(":const"), bias)


def tiny(draw: Draw, dtype: str, empty_share: float = 0) -> str:
    count, largest = draw.size(200, 800), draw.size(4, 24)
    rows = [0 if draw.random() < empty_share else draw.randint(1, largest) for _ in range(count)]
    k, m = draw.size(16, 64, 8), draw.size(16, 64, 8)
    return segment_text(dtype, rows, k, m, draw.maybe(":const"))


def experts(draw: Draw, dtype: str) -> str:
    count = draw.one_of(8, 16, 32)
    popularity = [draw.lognormvariate(0, 1) for _ in range(count)]
    routes = draw.choices(range(count), popularity, k=draw.size(16, 512))
    rows = [routes.count(expert) for expert in range(count)]
    return segment_text(dtype, rows, draw.size(256, 512, 64), draw.size(256, 768, 64), ":const")


def grouped(draw: Draw, dtype: str, counts: tuple[int, int], sizes: tuple[int, int]) -> str:
    shapes = [[draw.size(*sizes) for _ in range(3)] for _ in range(draw.size(*counts))]
    words = [f"a={dtype}:{m}x{k}" for m, k, _ in shapes]
    words += [f"b={dtype}:{k}x{n}{draw.maybe(':t')}" for _, k, n in shapes]
    if draw.random() < 0.5:
        words += [f"bias={dtype}:{n}" for _, _, n in shapes]
    return " ".join(["grouped_matmul", *words])


KINDS = [
    Kind("segment", "skewed", skewed),
    Kind("segment", "skewed with bias", partial(skewed, bias=True)),
    Kind("segment", "tiny", tiny),
    Kind("segment", "mostly empty", partial(tiny, empty_share=0.7)),
    Kind("segment", "routed experts", experts),
    Kind("segment", "small groups", partial(grouped, counts=(50, 200), sizes=(4, 64))),
    Kind("segment", "large groups", partial(grouped, counts=(8, 32), sizes=(16, 256))),
    Kind("untuned", "segments", tiny, ("f64", "i32")),
]

# Meaning


def segments(problem: Problem) -> list[tuple[int, slice]]:
    """The index and rows of each segment that is not empty."""
    bounds = itertools.pairwise(problem.operands["ptr"].values or ())
    return [(index, slice(start, end)) for index, (start, end) in enumerate(bounds) if end > start]


def factors(problem: Problem, x: dict[str, Any]) -> list[tuple[Any, Any, Any]]:
    """The left, right and bias of each product.

    Peers get these views ready-made, though opsel has to read the offsets on every call.
    """
    if problem.operator == "grouped_matmul":
        return list(itertools.zip_longest(*(repeated(x, name) for name in ("a", "b", "bias"))))
    if "grad" in x:
        return [(x["x"][rows].T, x["grad"][rows], None) for _, rows in segments(problem)]
    return [
        (x["x"][rows], x["w"][index], x["bias"][index] if "bias" in x else None)
        for index, rows in segments(problem)
    ]


def targets(problem: Problem, outputs: list[Any]) -> list[Any]:
    if problem.operator == "grouped_matmul":
        return outputs
    is_gradient = "grad" in problem.operands
    return [outputs[0][index if is_gradient else rows] for index, rows in segments(problem)]


def reference(problem: Problem, x: Tensors) -> Tensor | list[Tensor]:
    import torch

    products = [exact_product(problem, *operands) for operands in factors(problem, x)]
    if "grad" not in x:
        return products if problem.operator == "grouped_matmul" else torch.cat(products)
    gradient = products[0].new_zeros(len(x["ptr"]) - 1, *products[0].shape)
    gradient[[index for index, _ in segments(problem)]] = torch.stack(products)
    return gradient


def segment_operations(problem: Problem) -> float:
    second = problem.operands.get("w") or problem.operands["grad"]
    return 2.0 * problem.operands["x"].size * second.shape[-1]


def segment_bytes(problem: Problem) -> float:
    weights = problem.operands["w"]
    unread_share = 1 - len(segments(problem)) / weights.shape[0]
    return input_bytes(problem) - unread_share * byte_count(weights)


def grouped_operations(problem: Problem) -> float:
    pairs = zip(repeated(problem.operands, "a"), repeated(problem.operands, "b"), strict=True)
    return sum(2.0 * a.size * b.shape[-1] for a, b in pairs)


# PyTorch and pyg-lib


def torch_loop(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    calls = [
        torch_product(problem, a, b, bias, out)
        for (a, b, bias), out in zip(factors(problem, x), targets(problem, outputs), strict=True)
    ]

    def run() -> list[Tensor]:
        for call in calls:
            call()
        return outputs

    return run


def with_segment_epilogue(problem: Problem, product: partial[Tensor], x: Tensors) -> Run:
    import torch

    finish = torch_epilogue(problem)
    if "bias" not in x:
        return lambda: finish(product(), None)
    owners = torch.repeat_interleave(x["ptr"].diff())
    return lambda: finish(product(), x["bias"].index_select(0, owners))


def torch_grouped_mm(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    a, b = (x["x"].T, x["grad"]) if "grad" in x else (x["x"], x["w"])
    return with_segment_epilogue(problem, partial(torch._grouped_mm, a, b, x["ptr"][1:].int()), x)


def pyg_segment(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    product = partial(torch.ops.pyg.segment_matmul, x["x"], x["ptr"], x["w"])
    return with_segment_epilogue(problem, product, x)


def with_group_biases(problem: Problem, multiply_lists: Any, x: Tensors) -> Run:
    import torch

    require(is_unscaled(problem) and not activation_of(problem), "lists take no such epilogue")
    multiply = partial(multiply_lists, repeated(x, "a"), repeated(x, "b"))
    biases = repeated(x, "bias")

    def run() -> object:
        products = multiply()
        if biases:
            torch._foreach_add_(products, biases)
        return products

    return run


def torch_foreach_mm(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    return with_group_biases(problem, torch._foreach_mm, x)


def pyg_grouped(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    return with_group_biases(problem, torch.ops.pyg.grouped_matmul, x)


# oneDNN


def onednn_loop(
    problem: Problem,
    program: Program,
    x: dict[str, Array],
    outputs: list[Array],
    side_by_side: bool = False,
) -> None:
    products = list(zip(factors(problem, x), targets(problem, outputs), strict=True))
    if side_by_side and len(products) < 64:
        # With so few, a large one that starts last would leave the other threads idle.
        products.sort(key=lambda product: -product[0][0].shape[1] * product[1].size)
    program.begin_stage(side_by_side)
    for (a, b, bias), out in products:
        onednn_product(problem, program, (a, b, bias, out))


onednn_parallel_loop = partial(onednn_loop, side_by_side=True)


def onednn_narrow_weights(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    from ..peers.onednn import staged_in_f32

    require(type_name(x["x"]) in HALF_TYPES, "the activations are not narrow")
    staged_in_f32(onednn_parallel_loop, problem, program, x, outputs, keep=["w"])


# ONNX Runtime


def onnx_matrix_product(problem: Problem, graph: Graph, a: str, b: str, bias: str | None) -> str:
    is_gemm = problem.first.dtype not in BYTES and is_unscaled(problem)
    if bias is not None and is_gemm and not activation_of(problem):
        return graph.node("Gemm", a, b, bias)
    return onnx_product(problem, graph, a, b, bias)


def onnx_segment(problem: Problem, graph: Graph, x: dict[str, str]) -> list[str]:
    filled = segments(problem)
    lengths = graph.integers([rows.stop - rows.start for _, rows in filled])
    parts = graph.node_with_outputs(len(filled), "Split", x["x"], lengths)

    def pick(name: str, index: int) -> str:
        return graph.node("Gather", x[name], graph.integers(index))

    products = [
        onnx_matrix_product(
            problem, graph, part, pick("w", index), pick("bias", index) if "bias" in x else None
        )
        for part, (index, _) in zip(parts, filled, strict=True)
    ]
    return [graph.node("Concat", *products, axis=0)]


def onnx_grouped(problem: Problem, graph: Graph, x: dict[str, str]) -> list[str]:
    return [onnx_matrix_product(problem, graph, *operands) for operands in factors(problem, x)]


OPERATORS = {
    "segment_matmul": Operator(
        reference,
        torch={"loop": torch_loop, "grouped_mm": torch_grouped_mm},
        onednn={
            "loop": onednn_loop,
            "parallel loop": onednn_parallel_loop,
            "parallel loop, f32 activations": onednn_narrow_weights,
        },
        onnxruntime={"MatMul per segment": onnx_segment},
        pyg={"segment_matmul": pyg_segment},
        operations=segment_operations,
        bytes_read=segment_bytes,
    ),
    "segment_matmul_weight_grad": Operator(
        reference,
        torch={"loop": torch_loop, "grouped_mm": torch_grouped_mm},
        onednn={"loop": onednn_loop, "parallel loop": onednn_parallel_loop},
        operations=segment_operations,
    ),
    "grouped_matmul": Operator(
        reference,
        torch={"loop": torch_loop, "foreach_mm": torch_foreach_mm},
        onednn={"loop": onednn_loop, "parallel loop": onednn_parallel_loop},
        onnxruntime={"MatMul per group": onnx_grouped},
        pyg={"grouped_matmul": pyg_grouped},
        operations=grouped_operations,
    ),
}
