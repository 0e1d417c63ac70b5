"""Each group of operators lists its `KINDS` of case and defines its `OPERATORS`.

These modules load in every peer's environment, so they import a peer only inside its expressions.
"""

from . import matmul, pooling, pooling_cases, scans, segment, wide_matmul, wide_pooling

KINDS = [
    *matmul.KINDS,
    *segment.KINDS,
    *pooling_cases.KINDS,
    *scans.KINDS,
    *wide_matmul.KINDS,
    *wide_pooling.KINDS,
]
OPERATORS = matmul.OPERATORS | segment.OPERATORS | pooling.OPERATORS | scans.OPERATORS
