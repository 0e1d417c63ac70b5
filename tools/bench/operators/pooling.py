"""Max and average pooling: plain, adaptive and backward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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

# Cases


def feature_map(
    draw: Draw, sides: tuple[int, int], elements: tuple[int, int] = (300_000, 3_000_000)
) -> tuple[int, int, int, int]:
    height = draw.size(*sides)
    width = draw.choice((height, draw.size(*sides)))
    planes = max(16, draw.size(*elements) // (height * width))
    channels = draw.size(16, min(planes, 1024), 8)
    return max(1, planes // channels), channels, height, width


def operand(dtype: str, shape: Sequence[int], layout: str) -> str:
    return f"{dtype}:{'x'.join(map(str, shape))}{layout}"


def square(kernel: int, stride: int, padding: int) -> str:
    return f"kernel={kernel}x{kernel} stride={stride} padding={padding}"


def max_2x2(draw: Draw, dtype: str, layout: str) -> str:
    return f"max_pool x={operand(dtype, feature_map(draw, (14, 224)), layout)} {square(2, 2, 0)}"


def max_3x3(draw: Draw, dtype: str, layout: str) -> str:
    x = operand(dtype, feature_map(draw, (14, 150)), layout)
    window = draw.choice((square(3, 2, 1), square(3, 2, 0) + draw.maybe(" ceil_mode=true")))
    return f"max_pool x={x} {window}"


def same_size(draw: Draw, dtype: str, layout: str, operator: str, kernels: Sequence[int]) -> str:
    x = operand(dtype, feature_map(draw, (13, 64), (100_000, 600_000)), layout)
    kernel = draw.choice(kernels)
    counting = draw.maybe("count_include_pad=false") if operator == "avg_pool" else ""
    return f"{operator} x={x} {square(kernel, 1, kernel // 2)} {counting}"


max_large = partial(same_size, operator="max_pool", kernels=(5, 7, 9, 11, 13))
avg_same_size = partial(same_size, operator="avg_pool", kernels=(3, 3, 5, 7, 9))


def avg_strided(draw: Draw, dtype: str, layout: str) -> str:
    window = draw.choice((square(2, 2, 0), square(3, 2, 1), square(5, 3, 0)))
    return f"avg_pool x={operand(dtype, feature_map(draw, (14, 112)), layout)} {window}"


def adaptive(draw: Draw, dtype: str, layout: str) -> str:
    operator = draw.choice(("adaptive_avg_pool", "adaptive_avg_pool", "adaptive_max_pool"))
    size = draw.one_of(1, 1, 1, 3, 6)
    return f"{operator} x={operand(dtype, feature_map(draw, (7, 40)), layout)} size={size}x{size}"


def odd_width(draw: Draw, dtype: str, layout: str) -> str:
    batch, channels, height, width = feature_map(draw, (7, 75))
    x = operand(dtype, (batch, channels + draw.randint(1, 7), height | 1, width | 1), layout)
    return f"max_pool x={x} {square(3, draw.one_of(1, 2), 1)}"


def with_indices(draw: Draw, dtype: str, layout: str, of: Callable[[Draw, str, str], str]) -> str:
    return f"{of(draw, dtype, layout)} indices=true"


def backward(draw: Draw, dtype: str, layout: str, operator: str, overlap: bool) -> str:
    batch, channels, height, width = feature_map(draw, (14, 112))
    kernel, stride, padding = (3, 2, 1) if overlap else (2, 2, 0)
    pooled = [(side + 2 * padding - kernel) // stride + 1 for side in (height, width)]
    shape = batch, channels, *pooled
    if operator == "max_pool_backward":
        rest = f"indices={operand('i64', shape, layout)}"
    else:
        rest = square(kernel, stride, padding)
    return f"{operator} grad={operand(dtype, shape, layout)} {rest} size={height}x{width}"


def kinds_in_layout(name: str, layout: str) -> list[Kind]:
    def kind(
        family: str, label: str, text: Callable[..., str], dtypes: Sequence[str] = FLOATS, **kw: Any
    ) -> Kind:
        return Kind(family, f"{label} {name}", partial(text, layout=layout, **kw), dtypes)

    family = f"pool_{name}"
    return [
        kind(family, "max 2x2", max_2x2),
        kind(family, "max 3x3", max_3x3),
        kind(family, "max large", max_large),
        kind(family, "avg strided", avg_strided),
        kind(family, "avg same size", avg_same_size),
        kind(family, "adaptive", adaptive),
        kind(family, "odd width", odd_width),
        kind("pool_indices", "2x2", with_indices, of=max_2x2),
        kind("pool_indices", "3x3", with_indices, of=max_3x3),
        kind("pool_indices", "large", with_indices, of=max_large),
        kind("pool_indices", "odd width", with_indices, of=odd_width),
        kind("backward", "max 2x2", backward, operator="max_pool_backward", overlap=False),
        kind("backward", "max 3x3", backward, operator="max_pool_backward", overlap=True),
        kind("backward", "avg 2x2", backward, operator="avg_pool_backward", overlap=False),
        kind("backward", "avg 3x3", backward, operator="avg_pool_backward", overlap=True),
        kind("untuned", "max pool", max_3x3, ("f64", "u8", "i32")),
        kind("untuned", "avg pool", avg_strided, ("f64",)),
    ]


KINDS = kinds_in_layout("nchw", "") + kinds_in_layout("nhwc", ":nhwc")

# Meaning


def spatial_rank(problem: Problem) -> int:
    return len(problem.first.shape) - 2


def per_axis(problem: Problem, name: str, default: str = "") -> list[int]:
    values = integers(problem.attributes.get(name, default))
    return list(values * (spatial_rank(problem) // len(values)))


@dataclass(frozen=True)
class Window:
    kernel: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    ceil_mode: bool = False
    count_include_pad: bool = True

    @staticmethod
    def of(problem: Problem) -> Window:
        padding, dilation = per_axis(problem, "padding", "0"), per_axis(problem, "dilation", "1")
        if problem.operator.startswith("adaptive"):
            axes = list(zip(problem.first.shape[2:], per_axis(problem, "size"), strict=True))
            require(all(side % size == 0 for side, size in axes), "no uneven adaptive windows")
            kernel = [side // size for side, size in axes]
            return Window(kernel, kernel, padding, dilation)
        return Window(
            per_axis(problem, "kernel"),
            per_axis(problem, "stride", problem.attributes["kernel"]),
            padding,
            dilation,
            problem.flag("ceil_mode"),
            problem.flag("count_include_pad", True),
        )


def is_max(problem: Problem) -> bool:
    return "max" in problem.operator


def is_global(problem: Problem) -> bool:
    return problem.operator.startswith("adaptive") and set(per_axis(problem, "size")) == {1}


def plausible_indices(problem: Problem, rng: np.random.Generator) -> dict[str, Array]:
    """For each gradient, a random position in the part of the input that it came from."""
    shape, sides = problem.first.shape, per_axis(problem, "size")
    positions = [
        np.minimum((place + rng.random(shape)) * side / pooled, side - 1).astype(np.int64)
        for place, side, pooled in zip(np.indices(shape[2:]), sides, shape[2:], strict=True)
    ]
    return {"indices": np.asarray(np.ravel_multi_index(positions, sides))}


# PyTorch


def aten_call(problem: Problem, x: Tensors) -> partial[Any]:
    """The ATen operator with its inputs bound. Max pooling returns indices, wanted or not."""
    import torch

    def aten(name: str, *arguments: object) -> partial[Any]:
        return partial(getattr(torch.ops.aten, name.format(spatial_rank(problem))), *arguments)

    if problem.operator.startswith("adaptive"):
        return aten(problem.operator + "{}d", x["x"], per_axis(problem, "size"))
    if "grad" in x:
        grad, sides = x["grad"], per_axis(problem, "size")
        source = grad.new_empty(*grad.shape[:2], *sides)  # Only its shape and format are used.
        if problem.first.channels_last:
            source = channels_last(source)
        tensors = [grad, source]
    else:
        tensors = [x["x"]]
    if problem.operator == "max_pool_backward":
        # PyTorch wants a window only to check the shapes, so any that fits will do.
        axes = list(zip(sides, grad.shape[2:], strict=True))
        stride = [side // pooled for side, pooled in axes]
        kernel = [side - (pooled - 1) * (side // pooled) for side, pooled in axes]
        fitting = kernel, stride, [0], [1], False
        return aten("max_pool{}d_with_indices_backward", *tensors, *fitting, x["indices"])
    w = Window.of(problem)
    common = *tensors, w.kernel, w.stride, w.padding
    if is_max(problem):
        return aten("max_pool{}d_with_indices", *common, w.dilation, w.ceil_mode)
    name = "avg_pool{}d_backward" if "grad" in x else "avg_pool{}d"
    return aten(name, *common, w.ceil_mode, w.count_include_pad, None)


def reference(problem: Problem, x: Tensors) -> Any:
    result = aten_call(problem, x)()
    return result[0] if isinstance(result, tuple) and not problem.flag("indices") else result


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def torch_plain(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    call, out = aten_call(problem, x), outputs[0]
    overloads: Any = call.func
    if "grad" in x:
        return partial(overloads.grad_input, *call.args, grad_input=out)
    write = partial(overloads.out, *call.args, out=out)
    if problem.flag("indices"):
        return partial(write, indices=outputs[1])
    if is_max(problem):
        unwanted = out.long()
        return lambda: write(indices=unwanted)[0]
    return write


def torch_via_channels_last(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """PyTorch vectorises pooling only across channels, which can be worth two transposes."""
    from ..peers.torch import staged

    require(not problem.first.channels_last, "already channels last")
    return staged(torch_plain, channels_last, problem, x, outputs)


def torch_reduction(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    import torch

    require(is_global(problem) and not problem.flag("indices"), "not a plain global pool")
    reduce: Any = torch.amax if is_max(problem) else torch.mean
    return partial(reduce, x["x"], list(range(2, x["x"].ndim)), True, out=outputs[0])


# oneDNN


def onednn_plain(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    require(not problem.flag("indices"), "its indices are opaque")
    w, source, out = Window.of(problem), x["x"], outputs[0]
    gaps = [dilation - 1 for dilation in w.dilation]
    # There is no ceil mode, but more padding on the right has the same effect.
    right = [
        max(left, (pooled - 1) * stride + (kernel - 1) * dilation + 1 - side - left)
        for side, pooled, kernel, stride, dilation, left in zip(
            source.shape[2:], out.shape[2:], w.kernel, w.stride, w.dilation, w.padding, strict=True
        )
    ]
    counted = w.count_include_pad and any(w.padding)
    average = "avg_include_padding" if counted else "avg_exclude_padding"
    window = [*w.stride, *w.kernel, *gaps, *w.padding, *right]
    program.pool("max" if is_max(problem) else average, source, out, window)


def onednn_reduction(
    problem: Problem, program: Program, x: dict[str, Array], outputs: list[Array]
) -> None:
    require(is_global(problem) and not problem.flag("indices"), "not a plain global pool")
    program.reduce("amax" if is_max(problem) else "mean", x["x"], outputs[0])


# ONNX Runtime


def onnx_plain(problem: Problem, graph: Graph, x: dict[str, str]) -> list[str]:
    if is_global(problem):
        return [graph.node("GlobalMaxPool" if is_max(problem) else "GlobalAveragePool", x["x"])]
    w = Window.of(problem)
    window: dict[str, Any] = {
        "kernel_shape": w.kernel,
        "strides": w.stride,
        "pads": w.padding * 2,
        "dilations": w.dilation,
        "ceil_mode": w.ceil_mode,
    }
    if not is_max(problem):
        if set(w.dilation) == {1}:
            graph.opset = 18  # Later ones, which add dilation, run a slower kernel.
            del window["dilations"]
        return [graph.node("AveragePool", x["x"], count_include_pad=w.count_include_pad, **window)]
    if not problem.flag("indices"):
        return [graph.node("MaxPool", x["x"], **window)]
    values, indices = graph.node_with_outputs(2, "MaxPool", x["x"], **window)
    # ONNX counts from the start of the tensor, and opsel from the start of the plane.
    batch, channels = problem.first.shape[:2]
    starts = np.arange(0, problem.first.size, problem.first.size // (batch * channels))
    starts = starts.reshape(batch, channels, *[1] * spatial_rank(problem))
    return [values, graph.node("Sub", indices, graph.constant(starts))]


FORWARD = Operator(
    reference,
    torch={
        "pool": torch_plain,
        "channels last": torch_via_channels_last,
        "reduction": torch_reduction,
    },
    onednn={"pooling": onednn_plain, "reduction": onednn_reduction},
    onnxruntime={"pool": onnx_plain},
)
OPERATORS = {
    "max_pool": FORWARD,
    "avg_pool": FORWARD,
    "adaptive_max_pool": FORWARD,
    "adaptive_avg_pool": FORWARD,
    "max_pool_backward": Operator(
        reference, torch={"backward": torch_plain}, special_inputs=plausible_indices
    ),
    "avg_pool_backward": Operator(reference, torch={"backward": torch_plain}),
}
