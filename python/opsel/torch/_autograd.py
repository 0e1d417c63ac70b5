"""Differentiable operators. Each gradient is made of the same operators, so it has one too."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import torch
from torch import Tensor

import opsel
from opsel._pooling import window_of
from opsel._types import Sizes

Gradients = tuple[Tensor | None, ...]


class _SegmentMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, ptr: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, ptr, w)
        return opsel.segment_matmul(x, ptr, w, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        x, ptr, w = ctx.saved_tensors
        needs_x, _, needs_w, needs_bias = ctx.needs_input_grad
        return (
            _SegmentMatmul.apply(grad, ptr, _conjugate(w).mT, None) if needs_x else None,
            None,
            _WeightGrad.apply(_conjugate(x), ptr, grad) if needs_w else None,
            _WeightGrad.apply(x.new_ones(len(x), 1), ptr, grad)[:, 0] if needs_bias else None,
        )


class _WeightGrad(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, ptr: Tensor, rows: Tensor) -> Tensor:
        ctx.save_for_backward(x, ptr, rows)
        return opsel.segment_matmul_weight_grad(x, ptr, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        x, ptr, rows = ctx.saved_tensors
        needs_x, _, needs_rows = ctx.needs_input_grad
        return (
            _SegmentMatmul.apply(_conjugate(rows), ptr, grad.mT, None) if needs_x else None,
            None,
            _SegmentMatmul.apply(_conjugate(x), ptr, grad, None) if needs_rows else None,
        )


def _conjugate(tensor: Tensor) -> Tensor:
    """In memory, since opsel cannot read a lazy conjugate. Real tensors cost nothing."""
    return tensor.conj().resolve_conj()


def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Multiply rows `ptr[g]:ptr[g + 1]` of `inputs` by `other[g]` and add `bias[g]`.

    This is `pyg_lib.ops.segment_matmul`: `inputs` is `[N, K]`, `ptr` is `[G + 1]` on any device,
    `other` is `[G, K, M]` and `bias` is `[G, M]`.
    """
    _require_tensors(inputs=inputs, other=other)
    return _SegmentMatmul.apply(inputs, torch.as_tensor(ptr, device=inputs.device), other, bias)


class _GroupedMatmul(torch.autograd.Function):
    """Takes the lists end to end, since autograd follows only tensors that are arguments."""

    @staticmethod
    def forward(ctx: Any, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        factors, biases = tensors[: 2 * count], tensors[2 * count :]
        ctx.save_for_backward(*factors)
        ctx.bias_shapes = [bias.shape for bias in biases]
        return tuple(opsel.grouped_matmul(factors[:count], factors[count:], biases or None))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Gradients:
        count = len(grads)
        saved = ctx.saved_tensors
        adjoints = [_conjugate(factor).mT for factor in saved]
        needs = ctx.needs_input_grad[1:]
        return (
            None,
            *_products(grads, adjoints[count:], needs[:count]),
            *_products(adjoints[:count], grads, needs[count : 2 * count]),
            *(
                grads[i].sum_to_size(shape) if needs[2 * count + i] else None
                for i, shape in enumerate(ctx.bias_shapes)
            ),
        )


def _products(
    lefts: Sequence[Tensor], rights: Sequence[Tensor], wanted: Sequence[bool]
) -> Gradients:
    chosen = [i for i, is_wanted in enumerate(wanted) if is_wanted]
    products = iter(grouped_matmul([lefts[i] for i in chosen], [rights[i] for i in chosen]))
    return tuple(next(products) if is_wanted else None for is_wanted in wanted)


def grouped_matmul(
    inputs: Sequence[Tensor], others: Sequence[Tensor], biases: Sequence[Tensor] | None = None
) -> list[Tensor]:
    """Return each `inputs[i] @ others[i] + biases[i]`. This is `pyg_lib.ops.grouped_matmul`."""
    if len(others) != len(inputs) or (biases is not None and len(biases) != len(inputs)):
        raise ValueError(f"others and biases must each match the {len(inputs)} inputs")
    if len(inputs) == 0:
        return []
    _require_tensors(inputs=inputs[0])
    return list(_GroupedMatmul.apply(len(inputs), *inputs, *others, *(biases or ())))


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, window: dict[str, Any]) -> tuple[Tensor, Tensor]:
        out, indices = opsel.max_pool(x, **window, return_indices=True)
        ctx.save_for_backward(indices)
        ctx.mark_non_differentiable(indices)
        ctx.set_materialize_grads(False)  # Or each backward fills a tensor of zeros for indices.
        ctx.input_shape = x.shape
        return out, indices

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: None) -> Gradients:
        if grad is None:
            return None, None
        return _Scatter.apply(grad, *ctx.saved_tensors, ctx.input_shape), None


class _Scatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, grad: Tensor, indices: Tensor, shape: Sequence[int]) -> Tensor:
        ctx.save_for_backward(indices)
        return opsel.max_pool_backward(grad, indices, shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (indices,) = ctx.saved_tensors
        return grad.flatten(2).gather(2, indices.flatten(2)).reshape_as(indices), None, None


@overload
def max_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    *,
    ceil_mode: bool = ...,
    return_indices: Literal[False] = ...,
) -> Tensor: ...
@overload
def max_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes | None = ...,
    padding: Sizes = ...,
    dilation: Sizes = ...,
    *,
    ceil_mode: bool = ...,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def max_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`opsel.max_pool` with autograd. Indices are computed only if something needs them."""
    _require_tensors(x=x)
    window: dict[str, Any] = window_of(kernel, stride, padding, dilation, ceil_mode)
    if return_indices:
        return _MaxPool.apply(x, window)
    if x.requires_grad and torch.is_grad_enabled():
        return _MaxPool.apply(x, window)[0]
    return opsel.max_pool(x, **window)


def _require_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a torch tensor, not {type(value).__name__}")
