"""The samples in the README and under docs/, fenced or indented."""

import dataclasses
import re
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(
    r"^```(?P<label>.*)\n(?P<fenced>(?s:.*?))^```$|(?<=\n\n)(?P<indented>(?:    .*\n)+)",
    re.MULTILINE,
)


@dataclasses.dataclass(frozen=True)
class Sample:
    page: str
    label: str
    """What follows the opening fence, if anything."""
    text: str


def samples() -> list[Sample]:
    return [
        Sample(
            page.name, block["label"] or "", block["fenced"] or textwrap.dedent(block["indented"])
        )
        for page in PAGES
        for block in _BLOCK.finditer(page.read_text())
    ]


def run_python_samples(folder: Path, *, with_torch: bool) -> int:
    """Runs those that need PyTorch, or the others, as one program. Returns how many there are."""
    texts = [each.text for each in samples() if each.label == "python"]
    texts = [text for text in texts if ("torch" in text) == with_torch]
    subprocess.run([sys.executable, "-W", "error", "-c", "\n".join(texts)], cwd=folder, check=True)
    return len(texts)
