"""matmul: transformer layers, decoding, batches and int8."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import HALF_TYPES, Array, type_name
from ..cases import Draw, Kind
from ..peers import Run, require
from ..problem import Problem
from .definition import Operator

if TYPE_CHECKING:
    from torch import Tensor

    from ..peers.onednn import Program
    from ..peers.onnxruntime import Graph
    from ..peers.torch import Tensors

# Cases


def layer(draw: Draw) -> tuple[int, int]:
    """K and N of a projection, fused QKV or feed-forward layer."""
    width = draw.size(384, 1536, 64)
    wide = width * draw.one_of(1, 3, 4)
    return draw.choice(((width, wide), (wide, width)))


def linear(draw: Draw, dtype: str, rows: tuple[int, int], weights: str = ":t:const") -> str:
    k, n = layer(draw)
    m = min(draw.size(*rows), max(rows[0], 2**31 // (k * n)))  # Bounds the time of a round.
    return f"matmul a={dtype}:{m}x{k} b={dtype}:{k}x{n}{weights}"


def fused_linear(draw: Draw, dtype: str) -> str:
    (k, n), m = layer(draw), draw.size(32, 256)
    activation = draw.choice(("relu", "gelu", "gelu_tanh", "silu"))
    return (
        f"matmul a={dtype}:{m}x{k} b={dtype}:{k}x{n}:t:const bias={dtype}:{n} "
        f"activation={activation}"
    )


def odd_gemm(draw: Draw, dtype: str, largest: int = 1100) -> str:
    m, k, n = (draw.size(largest // 10, largest) | 1 for _ in range(3))
    return f"matmul a={dtype}:{m}x{k}{draw.maybe(':t')} b={dtype}:{k}x{n}{draw.maybe(':t')}"


def decode(
    draw: Draw,
    dtype: str,
    rows: tuple[int, int],
    weights: str = ":t:const",
    activations: str | None = None,
) -> str:
    m, k, n = draw.size(*rows), draw.size(768, 3072, 64), draw.size(1024, 4096, 64)
    return f"matmul a={activations or dtype}:{m}x{k} b={dtype}:{k}x{n}{weights}"


def attention(draw: Draw, dtype: str, scores: bool) -> str:
    heads, length, depth = draw.size(8, 48, 4), draw.size(32, 256), draw.one_of(32, 64, 80, 128)
    if scores:
        return f"matmul a={dtype}:{heads}x{length}x{depth} b={dtype}:{heads}x{depth}x{length}:t"
    return f"matmul a={dtype}:{heads}x{length}x{length} b={dtype}:{heads}x{length}x{depth}"


def kv_cache(draw: Draw, dtype: str, scores: bool) -> str:
    """One token's queries against the filled part of a longer cache."""
    heads, length, depth = draw.size(12, 32, 4), draw.size(256, 2000), draw.one_of(64, 128)
    queries, head_stride = draw.one_of(1, 1, 4), 2048 * depth
    if scores:
        keys = f"{heads}x{depth}x{length}:s{head_stride}x1x{depth}"
        return f"matmul a={dtype}:{heads}x{queries}x{depth} b={dtype}:{keys}"
    values = f"{heads}x{length}x{depth}:s{head_stride}x{depth}x1"
    return f"matmul a={dtype}:{heads}x{queries}x{length} b={dtype}:{values}"


def batch(draw: Draw, dtype: str, counts: tuple[int, int], sizes: tuple[int, int]) -> str:
    count = draw.size(*counts)
    m, k, n = (draw.size(*sizes) for _ in range(3))
    return f"matmul a={dtype}:{count}x{m}x{k} b={dtype}:{count}x{k}x{n}{draw.maybe(':t')}"


def int8(draw: Draw, dtype: str, rows: tuple[int, int], weights: str = ":t:const") -> str:
    k, n = layer(draw)
    return f"matmul a={dtype}:{draw.size(*rows)}x{k} b=i8:{k}x{n}{weights} out=i32"


BYTES = ("u8", "i8")
KINDS = [
    Kind("gemm", "short prompt", partial(linear, rows=(32, 128))),
    Kind("gemm", "long prompt", partial(linear, rows=(128, 1024))),
    Kind("gemm", "fused epilogue", fused_linear),
    Kind("gemm", "unpacked", partial(linear, rows=(64, 512), weights="")),
    Kind("gemm", "unpacked transposed", partial(linear, rows=(64, 512), weights=":t")),
    Kind("gemm", "odd sizes", odd_gemm),
    Kind("decode", "one row", partial(decode, rows=(1, 1))),
    Kind("decode", "few rows", partial(decode, rows=(2, 16))),
    Kind("decode", "cold", partial(decode, rows=(1, 8)), cold=True),
    Kind("decode", "unpacked", partial(decode, rows=(1, 16), weights="")),
    Kind("decode", "unpacked transposed", partial(decode, rows=(1, 16), weights=":t")),
    Kind("decode", "f32 activations", partial(decode, rows=(1, 16), activations="f32"), HALF_TYPES),
    Kind("batched", "attention scores", partial(attention, scores=True)),
    Kind("batched", "attention values", partial(attention, scores=False)),
    Kind("batched", "cached keys", partial(kv_cache, scores=True)),
    Kind("batched", "cached values", partial(kv_cache, scores=False)),
    Kind("batched", "odd sizes", partial(batch, counts=(32, 256), sizes=(17, 100))),
    Kind("batched", "small", partial(batch, counts=(500, 4000), sizes=(8, 32))),
    Kind("batched", "tiny", partial(batch, counts=(2000, 20000), sizes=(2, 8))),
    Kind("int8", "one row", partial(int8, rows=(1, 1)), BYTES),
    Kind("int8", "few rows", partial(int8, rows=(2, 16)), BYTES),
    Kind("int8", "short prompt", partial(int8, rows=(32, 128)), BYTES),
    Kind("int8", "long prompt", partial(int8, rows=(128, 512)), BYTES),
    Kind("int8", "unpacked", partial(int8, rows=(32, 256), weights=""), BYTES),
    Kind("int8", "unpacked transposed", partial(int8, rows=(32, 256), weights=":t"), BYTES),
    Kind("untuned", "matmul", partial(odd_gemm, largest=500), ("f64", "i32", "i64", "c64", "c128")),
    Kind("untuned", "batched", partial(batch, counts=(32, 256), sizes=(8, 64)), ("f64", "c64")),
]

# Meaning


def operations(problem: Problem) -> float:
    a, b = problem.operands["a"].shape, problem.operands["b"].shape
    batches: int = math.prod(np.broadcast_shapes(a[:-2], b[:-2]))
    return 2.0 * batches * a[-2] * a[-1] * b[-1]


def activation_of(problem: Problem) -> str | None:
    if problem.attributes.keys() & {"alpha", "beta"}:
        raise NotImplementedError("the expressions here take alpha and beta to be 1")
    return problem.attributes.get("activation")


def activate_in_place(problem: Problem) -> Callable[[Tensor], Tensor]:
    import torch

    functions: dict[str | None, Callable[[Tensor], Tensor]] = {
        None: lambda x: x,
        "relu": torch.relu_,
        "gelu": torch.ops.aten.gelu_,
        "gelu_tanh": partial(torch.ops.aten.gelu_, approximate="tanh"),
        "silu": torch.ops.aten.silu_,
    }
    return functions[activation_of(problem)]


def reference(problem: Problem, x: Tensors) -> Tensor:
    if problem.first.dtype in BYTES:
        return (x["a"].double() @ x["b"].double()).int()
    return activate_in_place(problem)(x["a"] @ x["b"] + x.get("bias", 0))


# PyTorch


def torch_plain(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    a, b, out = x["a"], x["b"], outputs[0]
    if problem.first.dtype in BYTES:
        return partial(torch._int_mm, a, b, out=out)
    if "bias" in x:
        add_product = torch.addmm if out.ndim == 2 else torch.baddbmm
        product = partial(add_product, x["bias"], a, b, out=out)
    else:
        product = partial(torch.matmul, a, b, out=out)
    activate = activate_in_place(problem)
    return lambda: activate(product())


def torch_reoriented(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    require(problem.operands["b"].const, "the weights are not constant")
    b = x["b"].mT.contiguous().mT if x["b"].is_contiguous() else x["b"].contiguous()
    return torch_plain(problem, x | {"b": b}, outputs)


def torch_onednn_packed(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """The fused linear layer that torch.compile emits for frozen weights."""
    import torch

    a, b = x["a"], x["b"]
    require(problem.operands["b"].const and a.dtype == b.dtype, "cannot pack these weights")
    require(a.is_floating_point(), "cannot pack these weights")
    name, variant = {
        None: ("none", ""),
        "relu": ("relu", ""),
        "gelu": ("gelu", "none"),
        "gelu_tanh": ("gelu", "tanh"),
        "silu": ("swish", ""),
    }[activation_of(problem)]
    packed = torch.ops.mkldnn._reorder_linear_weight(b.T.contiguous(), len(a))
    linear = torch.ops.mkldnn._linear_pointwise.default
    return partial(linear, a, packed, x.get("bias"), name, [], variant)


def torch_mkl_packed(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    a, b = x["a"], x["b"]
    packable = problem.operands["b"].const and a.dtype == b.dtype == torch.float32
    require(packable, "cannot pack these weights")
    weights, bias, rows = b.T.contiguous(), x.get("bias"), len(a)
    packed = torch.ops.mkl._mkl_reorder_linear_weight(weights, rows)
    linear, activate = torch.ops.mkl._mkl_linear.default, activate_in_place(problem)
    return lambda: activate(linear(a, packed, weights, bias, rows))


def torch_fbgemm_packed(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """f32 activations with weights that stay f16 until they are in registers."""
    import torch

    b = problem.operands["b"]
    require(b.const and b.dtype == "f16" and x["a"].dtype == torch.float32, "needs f16 weights")
    packed = torch.ops.quantized.linear_prepack_fp16(x["b"].T.float().contiguous(), x.get("bias"))
    linear, activate = torch.ops.quantized.linear_dynamic_fp16.default, activate_in_place(problem)
    return lambda: activate(linear(x["a"], packed))


# oneDNN


def onednn_plain(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    pack = problem.operands["b"].const
    program.matmul(x["a"], x["b"], x.get("bias"), outputs[0], pack, activation_of(problem))


def onednn_narrow_weights(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    """f32 activations with half weights, which oneDNN has even where it lacks the half type."""
    from ..peers.onednn import staged_in_f32

    require(type_name(x["a"]) in HALF_TYPES, "the activations are not narrow")
    staged_in_f32(onednn_plain, problem, program, x, outputs, keep=["b"])


# ONNX Runtime, which fuses these nodes and packs constant weights by itself.


def onnx_plain(problem: Problem, graph: Graph, x: dict[str, str]) -> list[str]:
    y = graph.node("MatMulInteger" if problem.first.dtype in BYTES else "MatMul", x["a"], x["b"])
    if "bias" in x:
        y = graph.node("Add", y, x["bias"])
    match activation_of(problem):
        case "relu":
            y = graph.node("Relu", y)
        case "gelu":
            y = graph.node("Gelu", y)
        case "gelu_tanh":
            y = graph.node("Gelu", y, approximate="tanh")
        case "silu":
            y = graph.node("Mul", y, graph.node("Sigmoid", y))
    return [y]


OPERATORS = {
    "matmul": Operator(
        reference,
        torch={
            "matmul": torch_plain,
            "reoriented weights": torch_reoriented,
            "oneDNN packed": torch_onednn_packed,
            "MKL packed": torch_mkl_packed,
            "FBGEMM packed": torch_fbgemm_packed,
        },
        onednn={"matmul": onednn_plain, "f32 activations": onednn_narrow_weights},
        onnxruntime={"MatMul": onnx_plain},
        operations=operations,
    )
}
