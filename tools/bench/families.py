"""The families of cases, and how many times the best peer's speed each aims for."""

from dataclasses import dataclass

WORST_CASE_GOAL = 0.95
HEADLINE_GOAL = 3.0
# Of the heuristic's time over the tuned pick's.
MEAN_GAIN_GOAL = 1.1
WORST_GAIN_GOAL = 1.5


@dataclass(frozen=True)
class Family:
    goal: float
    peers: tuple[str, ...] = ("torch", "onednn", "onnxruntime")
    headline: bool = True  # Whether it counts in the mean of families.
    title: str = ""  # In the chart.


FAMILIES = {
    "gemm": Family(1.0, title="GEMM"),
    "decode": Family(1.3, title="Decode"),
    "batched": Family(2.5, title="Batched matmul"),
    "segment": Family(5.0, ("torch", "onednn", "onnxruntime", "pyg"), title="Segment, grouped"),
    "pool_nchw": Family(4.0, title="Pooling, channels first"),
    "pool_nhwc": Family(2.5, title="Pooling, channels last"),
    "pool_indices": Family(10.0, title="Pooling with indices"),
    "scan": Family(8.0, title="Scans"),
    "reduce": Family(2.0, title="Reductions"),
    "int8": Family(1.0, headline=False),
    "backward": Family(1.0, ("torch",), headline=False),
    "untuned": Family(1.0, ("torch",), headline=False),
    "wide_matmul": Family(1.0, ("torch", "onednn", "onnxruntime", "pyg"), headline=False),
    "wide_pooling": Family(1.0, headline=False),
    "wide_fold": Family(1.0, headline=False),
}
