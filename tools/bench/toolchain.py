"""Makes, on first use, the peers' own environments and the C++ parts of the benchmark."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .settings import DEPENDENCIES, PACKAGE, ROOT, SCRATCH


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def python_for(peer: str) -> Path:
    """This interpreter, unless the peer has a list of packages of its own."""
    pins = PACKAGE / f"peers-{peer}.txt"
    if not pins.exists():
        return Path(sys.executable)
    prefix = DEPENDENCIES / pins.stem
    install = ["cmake", f"-DSPECS={pins}", f"-DPREFIX={prefix}", "-P", "cmake/Conda.cmake"]
    subprocess.run(install, cwd=ROOT, stdout=sys.stderr, check=True)
    return prefix / "bin" / "python"


def compiled(name: str, flags: Sequence[str]) -> Path:
    """Builds `native/NAME.cc`, unless this source has been built with these flags before."""
    source = PACKAGE / "native" / f"{name}.cc"
    product = SCRATCH / f"{name}-{digest(source.read_text(), *flags)}"
    if not product.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        partial = product.with_suffix(f".{os.getpid()}")
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", "-fopenmp"]
        subprocess.run([*compiler, str(source), "-o", str(partial), *flags], check=True)
        partial.replace(product)
    return product
