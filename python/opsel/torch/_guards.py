"""How a route declines a call: by raising ValueError, after which PyTorch gets it."""

import torch
from torch import Tensor

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_PLAIN = (Tensor, torch.nn.Parameter)


def require(condition: bool) -> None:
    if not condition:
        raise ValueError("left to PyTorch")


def require_plain(first: Tensor, *others: Tensor | None) -> None:
    """Dense CPU tensors of one floating type, of which no gradient is asked."""
    require(type(first) in _PLAIN and first.dtype in _FLOATS)
    dtype, records = first.dtype, torch.is_grad_enabled()
    for each in (first, *others):
        if each is not None and (
            type(each) not in _PLAIN
            or each.dtype is not dtype
            or not each.is_cpu
            or each.layout is not torch.strided
            or each.is_nested
            or (records and each.requires_grad)
        ):
            require(False)
