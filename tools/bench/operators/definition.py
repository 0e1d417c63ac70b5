"""What the benchmark needs to know of an operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array, byte_count
from ..problem import Problem

if TYPE_CHECKING:
    from ..peers import onednn as onednn_peer
    from ..peers import onnxruntime as onnxruntime_peer
    from ..peers import torch as torch_peer


def input_bytes(problem: Problem) -> float:
    return sum(map(byte_count, problem.operands.values()))


@dataclass(frozen=True)
class Operator:
    # Computes the outputs with PyTorch, from inputs whose floating types are widened to 64 bits.
    reference: Callable[[Problem, torch_peer.Tensors], Any]

    # Each peer's ways to express the operator, by name.
    torch: Mapping[str, torch_peer.Expression]
    onednn: Mapping[str, onednn_peer.Expression] = field(default_factory=dict)
    onnxruntime: Mapping[str, onnxruntime_peer.Expression] = field(default_factory=dict)
    pyg: Mapping[str, torch_peer.Expression] = field(default_factory=dict)

    # For the floor. With no operations, memory alone sets it.
    operations: Callable[[Problem], float] = lambda problem: 0
    bytes_read: Callable[[Problem], float] = input_bytes

    # The inputs that uniform random values would not suit.
    special_inputs: Callable[[Problem, np.random.Generator], dict[str, Array]] = lambda *_: {}
