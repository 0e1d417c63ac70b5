"""matmul: transformer layers, decoding, batches and int8."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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

BYTES = ("u8", "i8")
SCALES = ("a_scale", "b_scale")
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")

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
    activation = draw.choice(ACTIVATIONS)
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
    return problem.attributes.get("activation")


def factor(problem: Problem, name: str) -> float:
    """alpha or beta. The default is an integer, so that it suits every type."""
    return float(problem.attributes[name]) if name in problem.attributes else 1


def is_unscaled(problem: Problem) -> bool:
    return not {*problem.attributes, *problem.operands} & {"alpha", "beta", *SCALES}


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


def torch_epilogue(
    problem: Problem, scales: Sequence[Tensor] = ()
) -> Callable[[Tensor, Tensor | None], Tensor]:
    """Finishes a plain product in place, given its bias."""
    alpha, beta = factor(problem, "alpha"), factor(problem, "beta")
    factors: list[Tensor | float] = [*scales, *([alpha] if alpha != 1 else [])]
    activate = activate_in_place(problem)

    def finish(sums: Tensor, bias: Tensor | None) -> Tensor:
        for each in factors:
            sums.mul_(each)
        return activate(sums if bias is None else sums.add_(bias, alpha=beta))

    return finish


def scales_of(x: Tensors) -> list[Tensor]:
    return [x[name] for name in SCALES if name in x]


def exact_product(
    problem: Problem, a: Tensor, b: Tensor, bias: Tensor | None, scales: Sequence[Tensor] = ()
) -> Tensor:
    if problem.first.dtype not in BYTES:
        return torch_epilogue(problem)(a @ b, bias)
    sums = a.double() @ b.double()
    return torch_epilogue(problem, scales)(sums if scales else sums.long().int(), bias)


def reference(problem: Problem, x: Tensors) -> Tensor:
    return exact_product(problem, x["a"], x["b"], x.get("bias"), scales_of(x))


# PyTorch


def torch_product(
    problem: Problem, a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor
) -> Callable[[], Tensor]:
    """One product without scales, in the fewest calls."""
    import torch

    is_int8 = problem.first.dtype in BYTES
    if bias is not None and not is_int8 and a.shape[:-2] == b.shape[:-2] and out.ndim <= 3:
        add_product = torch.addmm if out.ndim == 2 else torch.baddbmm
        given = problem.attributes.keys() & {"alpha", "beta"}
        factors = {name: factor(problem, name) for name in given}
        fused = partial(add_product, bias, a, b, out=out, **factors)
        activate = activate_in_place(problem)
        return (lambda: activate(fused())) if activation_of(problem) else fused
    multiply = torch._int_mm if is_int8 else torch.mm if out.ndim == 2 else torch.matmul
    product, finish = partial(multiply, a, b, out=out), torch_epilogue(problem)
    is_bare = bias is None and is_unscaled(problem) and not activation_of(problem)
    return product if is_bare else lambda: finish(product(), bias)


def torch_plain(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    a, b, out = x["a"], x["b"], outputs[0]
    if not scales_of(x):
        return torch_product(problem, a, b, x.get("bias"), out)
    sums = torch.empty_like(out, dtype=torch.int32)
    wide = out.float()
    finish, bias = torch_epilogue(problem, scales_of(x)), x.get("bias")
    return lambda: out.copy_(finish(wide.copy_(torch._int_mm(a, b, out=sums)), bias))


def require_linear_layer(problem: Problem) -> None:
    a, b = problem.operands["a"], problem.operands["b"]
    bias = problem.operands.get("bias")
    require(b.const and len(a.shape) == len(b.shape) == 2, "cannot pack these weights")
    require(is_unscaled(problem) and (bias is None or len(bias.shape) == 1), "not a linear layer")


def torch_reoriented(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    require(problem.operands["b"].const, "the weights are not constant")
    b = x["b"].mT.contiguous().mT if x["b"].is_contiguous() else x["b"].contiguous()
    return torch_plain(problem, x | {"b": b}, outputs)


def torch_onednn_packed(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """The fused linear layer that torch.compile emits for frozen weights."""
    import torch

    a, b = x["a"], x["b"]
    require_linear_layer(problem)
    require(a.dtype == b.dtype and a.is_floating_point(), "cannot pack these weights")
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
    require_linear_layer(problem)
    require(a.dtype == b.dtype == torch.float32, "cannot pack these weights")
    weights, bias, rows = b.T.contiguous(), x.get("bias"), len(a)
    packed = torch.ops.mkl._mkl_reorder_linear_weight(weights, rows)
    linear, activate = torch.ops.mkl._mkl_linear.default, activate_in_place(problem)
    return lambda: activate(linear(a, packed, weights, bias, rows))


def torch_fbgemm_packed(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """f32 activations with weights that stay f16 until they are in registers."""
    import torch

    require_linear_layer(problem)
    require(
        problem.operands["b"].dtype == "f16" and x["a"].dtype == torch.float32, "needs f16 weights"
    )
    packed = torch.ops.quantized.linear_prepack_fp16(x["b"].T.float().contiguous(), x.get("bias"))
    linear, activate = torch.ops.quantized.linear_dynamic_fp16.default, activate_in_place(problem)
    return lambda: activate(linear(x["a"], packed))


# oneDNN


def onednn_product(
    problem: Problem,
    program: Program,
    operands: Sequence[Array | None],
    b_scale: Array | None = None,
) -> None:
    """`operands` are a, b, the bias and the output."""
    require(factor(problem, "beta") == 1, "cannot scale a bias")
    if (alpha := factor(problem, "alpha")) != 1:
        b_scale = np.full(1, alpha, np.float32) * (1 if b_scale is None else b_scale)
    pack = any(operand.const for operand in problem.operands.values())
    program.matmul(operands, b_scale, pack, activation_of(problem))


def onednn_plain(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    require("a_scale" not in x, "no scale for each row")
    onednn_product(problem, program, (x["a"], x["b"], x.get("bias"), outputs[0]), x.get("b_scale"))


def onednn_narrow_weights(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    """f32 activations with half weights, which oneDNN has even where it lacks the half type."""
    from ..peers.onednn import staged_in_f32

    require(type_name(x["a"]) in HALF_TYPES, "the activations are not narrow")
    staged_in_f32(onednn_plain, problem, program, x, outputs, keep=["b"])


# ONNX Runtime, which fuses these nodes and packs constant weights by itself.


def onnx_product(
    problem: Problem, graph: Graph, a: str, b: str, bias: str | None, scales: Sequence[str] = ()
) -> str:
    def times(value: str, name: str) -> str:
        if factor(problem, name) == 1:
            return value
        number = graph.constant(np.array(factor(problem, name), np.float32))
        return graph.node("Mul", value, graph.node("CastLike", number, value))

    y = graph.node("MatMulInteger" if problem.first.dtype in BYTES else "MatMul", a, b)
    for scale in scales:
        y = graph.node("Mul", graph.node("CastLike", y, scale), scale)
    y = times(y, "alpha")
    if bias is not None:
        y = graph.node("Add", y, times(bias, "beta"))
    match activation_of(problem):
        case "relu":
            y = graph.node("Relu", y)
        case "gelu":
            y = graph.node("Gelu", y)
        case "gelu_tanh":
            y = graph.node("Gelu", y, approximate="tanh")
        case "silu":
            y = graph.node("Mul", y, graph.node("Sigmoid", y))
    return y


def onnx_plain(problem: Problem, graph: Graph, x: dict[str, str]) -> list[str]:
    scales = [x[name] for name in SCALES if name in x]
    return [onnx_product(problem, graph, x["a"], x["b"], x.get("bias"), scales)]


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
