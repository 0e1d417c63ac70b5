"""DNN operators that pick their own algorithms.

Operands are NumPy arrays, torch tensors, or anything else with DLPack or the buffer protocol. They
are never copied, and results are of the first operand's kind. Every operator takes `out`, the
array or tuple of arrays to write, and `algo`, a name from `algorithms`. Bad input raises
ValueError or TypeError and writes nothing. `opsel.torch` adds autograd and speeds up whole models.
"""

from opsel import _native
from opsel._folds import (
    amax,
    amin,
    cummax,
    cummin,
    cumprod,
    cumsum,
    logcumsumexp,
    logsumexp,
    mean,
    prod,
    sum,
)
from opsel._matmul import grouped_matmul, matmul, pack, segment_matmul, segment_matmul_weight_grad
from opsel._native import Packed, UnavailableError
from opsel._pooling import (
    adaptive_avg_pool,
    adaptive_avg_pool_backward,
    adaptive_max_pool,
    avg_pool,
    avg_pool_backward,
    max_pool,
    max_pool_backward,
)
from opsel._settings import Algorithm, Settings, algorithms, configure, info, save_cache

__version__ = _native.version
__all__ = [
    "Algorithm",
    "Packed",
    "Settings",
    "UnavailableError",
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "algorithms",
    "amax",
    "amin",
    "avg_pool",
    "avg_pool_backward",
    "configure",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "grouped_matmul",
    "info",
    "logcumsumexp",
    "logsumexp",
    "matmul",
    "max_pool",
    "max_pool_backward",
    "mean",
    "pack",
    "prod",
    "save_cache",
    "segment_matmul",
    "segment_matmul_weight_grad",
    "sum",
]
