"""Values and gradients against plain PyTorch in float64."""

import itertools

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn import functional
from torch.testing import assert_close

import opsel.torch

PTR = torch.tensor([0, 70, 70, 71, 90])
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 2e-2, torch.float16: 3e-3}
each_type = pytest.mark.parametrize("dtype", TOLERANCES)


def leaves(dtype, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def compare(ours, theirs, inputs):
    """Each function returns a list of tensors."""
    wide = [each.detach().double().requires_grad_() for each in inputs]
    results, expected = ours(*inputs), theirs(*wide)
    grads = [torch.randn_like(each) for each in results]
    results += torch.autograd.grad(results, inputs, grads)
    expected += torch.autograd.grad(expected, wide, [each.double() for each in grads])
    tolerance = TOLERANCES[inputs[0].dtype]
    for result, exact in zip(results, expected, strict=True):
        assert result.dtype == inputs[0].dtype
        assert_close(result.double(), exact, rtol=tolerance, atol=tolerance)


@each_type
def test_segment_matmul(dtype):
    def looped(x, w, bias):
        parts = [x[i:j] @ w[g] + bias[g] for g, (i, j) in enumerate(itertools.pairwise(PTR))]
        return [torch.cat([*parts, x.new_zeros(3, 24)])]

    def ours(x, w, bias):
        return [opsel.torch.segment_matmul(inputs=x, ptr=PTR, other=w, bias=bias)]

    compare(ours, looped, leaves(dtype, (93, 40), (4, 40, 24), (4, 24)))


@each_type
def test_grouped_matmul(dtype):
    def looped(*flat):
        return [flat[i] @ flat[3 + i] + flat[6 + i] for i in range(3)]

    def ours(*flat):
        return opsel.torch.grouped_matmul(inputs=flat[:3], others=flat[3:6], biases=flat[6:])

    shapes = (5, 16), (0, 3), (40, 33), (16, 7), (3, 2), (33, 64), (7,), (2,), (40, 64)
    compare(ours, looped, leaves(dtype, *shapes))


@each_type
@pytest.mark.parametrize("shape", [(2, 3, 17), (2, 5, 9, 12), (1, 2, 5, 6, 7)])
def test_max_pool(dtype, shape):
    stock = getattr(functional, f"max_pool{len(shape) - 2}d")
    compare(
        lambda x: [opsel.torch.max_pool(x, 3, 2, 1, ceil_mode=True)],
        lambda x: [stock(x, 3, 2, 1, ceil_mode=True)],
        leaves(dtype, shape),
    )
    (x,) = leaves(dtype, shape)
    assert_close(opsel.torch.max_pool(x, 2, return_indices=True), stock(x, 2, return_indices=True))
    assert_close(opsel.torch.max_pool(x.detach(), 2), stock(x, 2))


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_first_and_second_derivatives(check, dtype):
    def segments(x, w, bias):
        return opsel.torch.segment_matmul(x, torch.tensor([0, 2, 2, 3]), w, bias)

    def groups(a, b, bias):
        return tuple(opsel.torch.grouped_matmul([a, b], [b, a], [bias[:2], bias]))

    assert check(segments, leaves(dtype, (4, 2), (3, 2, 3), (3, 3)))
    assert check(groups, leaves(dtype, (2, 3), (3, 2), (3,)))
    assert check(lambda x: opsel.torch.max_pool(x, 2, 1), leaves(torch.float64, (1, 2, 3, 3)))


def test_broadcast_gradient_of_a_sum_and_frozen_weights():
    x, w = leaves(torch.float32, (90, 8), (4, 8, 5))
    opsel.torch.segment_matmul(x, PTR, w.detach()).sum().backward()
    assert_close(x.grad, w.sum(2).repeat_interleave(PTR.diff(), 0))
    (product,) = opsel.torch.grouped_matmul([x.detach()], [w[0]])
    product.sum().backward()
    assert_close(w.grad[0], x.sum(0)[:, None].expand(8, 5), rtol=1e-4, atol=1e-4)
