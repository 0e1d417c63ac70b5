"""Each group of operators lists its `KINDS` of case and defines its `OPERATORS`.

These modules load in every peer's environment, so they import a peer only inside its expressions.
"""

from . import matmul, pooling, scans, segment, wide_matmul

KINDS = [*matmul.KINDS, *segment.KINDS, *pooling.KINDS, *scans.KINDS, *wide_matmul.KINDS]
OPERATORS = matmul.OPERATORS | segment.OPERATORS | pooling.OPERATORS | scans.OPERATORS
