"""The rules that keep the layers apart and the ABI small."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# What each layer may include, besides itself and the public headers.
LAYERS = {
    "include": [],
    "algo_cache": [],
    "dnn/core": [],
    "dnn/ops": ["dnn/core"],
    "dnn/adapters": ["dnn/core", "dnn/ops"],
    "dnn/cpu": ["dnn/core", "dnn/ops", "dnn/adapters"],
    "dnn/cuda": ["dnn/core", "dnn/ops", "dnn/adapters"],
    "src": ["dnn", "algo_cache"],
    "tools": [],
    "examples": [],
    "python": [],
}
TOP_FOLDERS = {layer.split("/")[0] for layer in LAYERS} | {"test"}


def sources(folder):
    suffixes = {".c", ".cpp", ".h", ".hpp", ".cu", ".cuh"}
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in suffixes]


class Structure(unittest.TestCase):
    def test_includes_point_one_way(self):
        checked = 0
        for layer, below in LAYERS.items():
            allowed = tuple(f"{folder}/" for folder in [layer, *below])
            for path in sources(layer):
                for header in re.findall(r'#include ["<](.+)[">]', path.read_text()):
                    self.assertNotIn("..", header, path)
                    if header.split("/")[0] in TOP_FOLDERS:
                        checked += 1
                        self.assertTrue(header.startswith(allowed), f"{path} includes {header}")
        self.assertGreater(checked, 100)

    def test_generic_code_includes_no_operator(self):
        for path in sources("src"):
            self.assertNotIn('#include "dnn/ops/', path.read_text(), path)

    def test_the_library_exports_its_c_abi_alone(self):
        headers = "".join(path.read_text() for path in (ROOT / "include/opsel").glob("*.h"))
        declared = set(re.findall(r"^OPSEL_API [^(]*?(opsel_\w+)\(", headers, re.MULTILINE))
        symbols = subprocess.check_output(
            ["nm", "--dynamic", "--defined-only", "--format=posix", os.environ["OPSEL_LIBRARY"]],
            text=True,
        )
        self.assertEqual({line.split()[0] for line in symbols.splitlines()}, declared)
