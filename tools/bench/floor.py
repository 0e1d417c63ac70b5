"""The least time that this machine could take for a case."""

import json
import os
import subprocess
from dataclasses import dataclass

from .settings import COLD_BYTES, Settings
from .toolchain import compiled


@dataclass(frozen=True)
class Work:
    operations: float
    arithmetic: str  # The type that is multiplied.
    bytes: float


@dataclass(frozen=True)
class Ceilings:
    operations_per_second: dict[str, float]
    bytes_per_second: dict[int, float]  # By footprint.

    @staticmethod
    def measure(settings: Settings) -> "Ceilings":
        target = "haswell" if settings.isa == "avx2" else "native"
        report = json.loads(
            subprocess.check_output(
                [compiled("ceilings", [f"-march={target}", "-ffp-contract=fast"])],
                env=os.environ
                | {"OMP_NUM_THREADS": str(settings.threads), "OMP_PROC_BIND": "true"},
            )
        )
        return Ceilings(report["peak"], {int(size): rate for size, rate in report["read"].items()})

    def floor_seconds(self, work: Work, cold: bool) -> float:
        peaks = self.operations_per_second
        # A type with no multiplier of its own is widened to f32.
        peak = peaks.get(work.arithmetic, peaks["f32"])
        footprint = max(COLD_BYTES if cold else work.bytes, min(self.bytes_per_second))
        nearest = max(size for size in self.bytes_per_second if size <= footprint)
        return max(work.operations / peak, work.bytes / self.bytes_per_second[nearest])
