"""PyTorch. An expression returns a function that computes, and returns, the output tensors."""

from collections.abc import Callable
from typing import Any

import torch

from ..arrays import Array, type_name
from ..problem import Problem
from . import Call, Unsupported

Tensors = dict[str, torch.Tensor]
Expression = Callable[[Problem, Tensors, list[torch.Tensor]], Callable[[], Any]]


def start(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)


def to_tensor(array: Array) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if type_name(array) == "bf16" else tensor


def to_array(tensor: torch.Tensor) -> Array:
    array: Array = (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
    return array


def as_list(result: Any) -> list[torch.Tensor]:
    return [result] if isinstance(result, torch.Tensor) else list(result)


def staged(
    expression: Expression,
    convert: Callable[[torch.Tensor], torch.Tensor],
    problem: Problem,
    inputs: Tensors,
    outputs: list[torch.Tensor],
) -> Callable[[], Any]:
    """Runs `expression` on preallocated converted copies, copying in and out on each call."""
    copies = {name: convert(tensor) for name, tensor in inputs.items()}
    refreshed = [
        (copies[name], tensor)
        for name, tensor in inputs.items()
        if copies[name] is not tensor and not problem.operands[name].const
    ]
    inner = expression(problem, copies, [convert(output) for output in outputs])

    def run() -> list[torch.Tensor]:
        for copy, tensor in refreshed:
            copy.copy_(tensor)
        for output, result in zip(outputs, as_list(inner()), strict=True):
            if result is not output:
                output.copy_(result)
        return outputs

    return run


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def build(
    expression: Expression,
    problem: Problem,
    inputs: dict[str, Array],
    outputs: list[Array],
    via_f32: bool,
) -> Call:
    tensors = {name: to_tensor(array) for name, array in inputs.items()}
    targets = [to_tensor(array) for array in outputs]
    try:
        if via_f32:
            run = staged(expression, _widen, problem, tensors, targets)
        else:
            run = expression(problem, tensors, targets)
    except RuntimeError as error:
        raise Unsupported(error) from error

    def results() -> list[Array]:
        try:
            return [to_array(tensor) for tensor in as_list(run())]
        except RuntimeError as error:
            raise Unsupported(error) from error

    return Call(run, results)
