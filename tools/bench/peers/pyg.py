"""pyg-lib, whose expressions are PyTorch's with the operators in `torch.ops.pyg`."""

import pyg_lib  # noqa: F401 (registers the operators)

from .torch import build, start

__all__ = ["build", "start"]
