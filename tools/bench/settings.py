"""What every contender in a run has in common."""

from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE.parents[1]
DEPENDENCIES = ROOT / ".deps"
SCRATCH = DEPENDENCIES / "bench"

ROUND_SECONDS = 0.02
COLD_BYTES = 256 << 20  # Copies of cold weights add up to this, here and in opsel's CLI.

AVX2_CAPS = {
    "OPSEL_MAX_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
AVX2_CAVEAT = (
    "ONNX Runtime cannot be capped to AVX2, so it is shown but left out of the ratios. "
    "MKL, under PyTorch and pyg-lib, heeds the cap only on Intel processors."
)


@dataclass(frozen=True)
class Settings:
    threads: int
    isa: str

    @property
    def isa_caps(self) -> dict[str, str]:
        return AVX2_CAPS if self.isa == "avx2" else {}

    def competes(self, peer: str) -> bool:
        return not (self.isa == "avx2" and peer == "onnxruntime")
