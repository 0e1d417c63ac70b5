"""How the peers express max and average pooling: plain, adaptive and backward."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..peers import Run, require
from ..problem import Problem, integers
from .definition import Operator

if TYPE_CHECKING:
    from torch import Tensor

    from ..peers.onednn import Program
    from ..peers.onnxruntime import Graph
    from ..peers.torch import Tensors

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

    def drops_a_window(self, problem: Problem) -> bool:
        """Whether ceil mode's last window would start after the input."""
        axes = zip(
            problem.first.shape[2:],
            self.kernel,
            self.stride,
            self.padding,
            self.dilation,
            strict=True,
        )
        return self.ceil_mode and any(
            math.ceil((side + 2 * padding - (kernel - 1) * dilation - 1) / stride) * stride
            >= side + padding
            for side, kernel, stride, padding, dilation in axes
        )


def is_max(problem: Problem) -> bool:
    return "max" in problem.operator


def is_dilated(problem: Problem) -> bool:
    return set(per_axis(problem, "dilation", "1")) != {1}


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


def as_plane(problem: Problem, tensor: Tensor) -> Tensor:
    """PyTorch pools a row as a plane of that one row."""
    return tensor.unsqueeze(2) if spatial_rank(problem) == 1 else tensor


def aten_call(problem: Problem, x: Tensors) -> partial[Any]:
    """The ATen operator with its inputs bound. Max pooling returns indices, wanted or not."""
    import torch

    rank = max(spatial_rank(problem), 2)

    def aten(name: str, *arguments: object) -> partial[Any]:
        return partial(getattr(torch.ops.aten, name.format(rank)), *arguments)

    def listed(values: list[int], missing: int = 1) -> list[int]:
        return [missing] * (rank - len(values)) + values

    x = {name: as_plane(problem, tensor) for name, tensor in x.items()}
    if "grad" in x:
        grad, sides = x["grad"], listed(per_axis(problem, "size"))
        source = grad.new_empty(*grad.shape[:2], *sides)  # Only its shape and format are used.
        if problem.first.channels_last:
            source = channels_last(source)
        tensors = [grad, source]
    else:
        tensors = [x["x"]]
    if problem.operator == "adaptive_avg_pool_backward":
        return aten("_adaptive_avg_pool{}d_backward", *tensors)
    if problem.operator.startswith("adaptive"):
        return aten(problem.operator + "{}d", *tensors, listed(per_axis(problem, "size")))
    if problem.operator == "max_pool_backward":
        # PyTorch wants a window only to check the shapes, so any that fits will do.
        axes = list(zip(sides, grad.shape[2:], strict=True))
        padding = [int(pooled > side) for side, pooled in axes]  # By one, at most.
        axes = [(side + 2 * pad, pooled) for (side, pooled), pad in zip(axes, padding, strict=True)]
        stride = [side // pooled for side, pooled in axes]
        kernel = [side - (pooled - 1) * (side // pooled) for side, pooled in axes]
        fitting = kernel, stride, padding, [1], False
        return aten("max_pool{}d_with_indices_backward", *tensors, *fitting, x["indices"])
    w = Window.of(problem)
    common = *tensors, listed(w.kernel), listed(w.stride), listed(w.padding, 0)
    if is_max(problem):
        return aten("max_pool{}d_with_indices", *common, listed(w.dilation), w.ceil_mode)
    require(not is_dilated(problem), "no dilated average")
    name = "avg_pool{}d_backward" if "grad" in x else "avg_pool{}d"
    return aten(name, *common, w.ceil_mode, w.count_include_pad, None)


def dilated_average(problem: Problem, x: Tensor) -> Tensor:
    """As a convolution, which has no ceil mode."""
    import torch

    w, convolve = Window.of(problem), getattr(torch, f"conv{spatial_rank(problem)}d")

    def sums(planes: Tensor) -> Any:
        return convolve(planes, x.new_ones(1, 1, *w.kernel), None, w.stride, w.padding, w.dilation)

    counts = math.prod(w.kernel) if w.count_include_pad else sums(x.new_ones(1, 1, *x.shape[2:]))
    means: Tensor = sums(x.flatten(0, 1).unsqueeze(1)) / counts
    return means.view(*x.shape[:2], *means.shape[2:])


def reference(problem: Problem, x: Tensors) -> Any:
    from ..peers.torch import as_list

    name, first = next(iter(x.items()))
    if not is_max(problem) and is_dilated(problem):
        results = [dilated_average(problem, first.double())]
    else:
        results = as_list(aten_call(problem, x | {name: first.double()})())
        results = [each.squeeze(2) if spatial_rank(problem) == 1 else each for each in results]
    if not first.is_floating_point():
        results[0] = results[0].round().to(first.dtype)
    return results[: 1 + problem.flag("indices")]


def channels_last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def torch_plain(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    call, (out, *indices) = aten_call(problem, x), [as_plane(problem, each) for each in outputs]
    overloads: Any = call.func
    if problem.operator == "adaptive_avg_pool_backward":
        # Its `out` form computes a new tensor and copies that.
        return call if spatial_rank(problem) > 1 else lambda: call().squeeze(2)
    if "grad" in x:
        write = partial(overloads.grad_input, *call.args, grad_input=out)
    elif is_max(problem):
        write = partial(overloads.out, *call.args, out=out, indices=(indices or [out.long()])[0])
    else:
        write = partial(overloads.out, *call.args, out=out)
    return lambda: (write(), outputs)[1]


def torch_max_of_rows(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """Only this entry point has a kernel that keeps no indices."""
    import torch

    require(problem.operator == "max_pool" and spatial_rank(problem) == 1, "not a 1-D max_pool")
    require(not problem.flag("indices"), "it has no indices")
    w = Window.of(problem)
    return partial(torch.max_pool1d, x["x"], w.kernel, w.stride, w.padding, w.dilation, w.ceil_mode)


def torch_integers_via_f32(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """PyTorch lacks most integer averages, and truncates the rest."""
    from ..peers.torch import staged

    def rounded(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
        pool = torch_plain(problem, x, outputs)
        return lambda: (pool(), outputs[0].round_())[1]

    require(not x["x"].is_floating_point() and not problem.flag("indices"), "not just integers")
    return staged(rounded, lambda tensor: tensor.float(), problem, x, outputs)


def torch_via_channels_last(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """PyTorch vectorises pooling only across channels, which can be worth two transposes."""
    from ..peers.torch import staged

    require(not problem.first.channels_last, "already channels last")
    return staged(torch_plain, channels_last, problem, x, outputs)


def torch_via_channels_first(problem: Problem, x: Tensors, outputs: list[Tensor]) -> Run:
    """Its 3-D averages write any `out` as if it were dense."""
    from ..peers.torch import staged

    require(problem.first.channels_last and spatial_rank(problem) == 3, "no need")
    return staged(torch_plain, lambda tensor: tensor.contiguous(), problem, x, outputs)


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
    if is_global(problem) and not problem.flag("indices"):
        return [graph.node("GlobalMaxPool" if is_max(problem) else "GlobalAveragePool", x["x"])]
    w = Window.of(problem)
    require(not w.drops_a_window(problem), "it keeps a window that starts in the padding")
    window: dict[str, Any] = {
        "kernel_shape": w.kernel,
        "strides": w.stride,
        "pads": w.padding * 2,
        "dilations": w.dilation,
        "ceil_mode": w.ceil_mode,
    }
    if not is_max(problem):
        if not is_dilated(problem):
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
        "channels first": torch_via_channels_first,
        "reduction": torch_reduction,
        "max_pool1d": torch_max_of_rows,
        "integers via f32": torch_integers_via_f32,
    },
    onednn={"pooling": onednn_plain, "reduction": onednn_reduction},
    onnxruntime={"pool": onnx_plain},
)
AVERAGE_BACKWARD = Operator(
    reference, torch={"backward": torch_plain, "channels first": torch_via_channels_first}
)
OPERATORS = {
    "max_pool": FORWARD,
    "avg_pool": FORWARD,
    "adaptive_max_pool": FORWARD,
    "adaptive_avg_pool": FORWARD,
    "max_pool_backward": Operator(
        reference, torch={"backward": torch_plain}, special_inputs=plausible_indices
    ),
    "avg_pool_backward": AVERAGE_BACKWARD,
    "adaptive_avg_pool_backward": AVERAGE_BACKWARD,
}
