"""opsel in PyTorch: operators with autograd, and one call that speeds up a model's inference.

opsel runs on PyTorch's own OpenMP threads, so `torch.set_num_threads` governs both.
"""

import torch

from opsel._libraries import library_of
from opsel.torch._autograd import grouped_matmul, max_pool, segment_matmul
from opsel.torch._routing import Routing, accelerate, restore

__all__ = ["Routing", "accelerate", "grouped_matmul", "max_pool", "restore", "segment_matmul"]

library_of(torch.Tensor)  # Shares the threads now, not at the first tensor.
