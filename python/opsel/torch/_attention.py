"""Attention as two of opsel's products around PyTorch's softmax, all in float32."""

import itertools
import math

import torch
from torch import Tensor

import opsel
from opsel.torch._guards import require, require_plain

# Heads are taken a few at a time, so that this many scores stay in cache. A longer head is left
# to PyTorch's kernel, which never holds all of them.
_MOST_SCORES = 1 << 20
# With fewer scores than these, one call of PyTorch's kernel is quicker than our several.
_LEAST_SCORES = {torch.float32: 1 << 15, torch.bfloat16: 1, torch.float16: 1}


def _additive_mask(mask: Tensor, dtype: torch.dtype) -> Tensor:
    require(type(mask) is Tensor and mask.is_cpu and mask.dim() >= 2)
    if mask.dtype is torch.bool:
        return torch.where(mask, 0.0, -math.inf).float()
    require(mask.dtype in (torch.float32, dtype))
    return mask.float()


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float,
) -> None:
    scores = opsel.matmul(query, key.mT, mask, alpha=scale, dtype=torch.float32)
    opsel.matmul(torch.softmax(scores, -1, out=scores), value, out=out)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The route of `scaled_dot_product_attention`."""
    require_plain(query, key, value)
    batch, heads, rows, depth = query.shape
    columns = key.shape[2] if key.dim() == 4 else 0
    require(key.shape == value.shape == (batch, heads, columns, depth) and depth > 0)
    require(dropout_p == 0 and not (is_causal and attn_mask is not None))
    per_head = rows * columns
    require(per_head <= _MOST_SCORES)
    require(batch * heads * per_head >= _LEAST_SCORES.get(query.dtype, math.inf))

    mask = None if attn_mask is None else _additive_mask(attn_mask, query.dtype)
    if is_causal:
        mask = query.new_full((rows, columns), -math.inf, dtype=torch.float32).triu_(1)
    scale = depth**-0.5 if scale is None else scale
    out = torch.empty_like(query, dtype=torch.float32)
    at_once = _MOST_SCORES // per_head
    if batch * heads <= at_once:
        _attend(query, key, value, out, mask, scale=scale)
    else:
        tensors = [query, key, value, out]
        if mask is not None:
            tensors.append(mask.expand(batch, heads, rows, columns))
        items = max(at_once // heads, 1)
        for item, head in itertools.product(range(0, batch, items), range(0, heads, at_once)):
            part = slice(item, item + items), slice(head, head + at_once)
            _attend(*(each[part] for each in tensors), scale=scale)
    if mask is not None and not is_causal:
        out.masked_fill_(mask.amax(-1, keepdim=True) == -math.inf, 0)  # Rows that see nothing.
    return out.to(query.dtype)
