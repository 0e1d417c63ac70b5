"""Runs the command line in a scratch folder. ctest names the program in OPSEL_PROGRAM."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

PROGRAM = os.environ["OPSEL_PROGRAM"]
# In a cross build, an emulator runs it.
COMMAND = [*filter(None, os.getenv("OPSEL_EMULATOR", "").split("|")), PROGRAM]
ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OPSEL_")}


def matmul(rows: object) -> str:
    return f"matmul a=f32:{rows}x32 b=f32:32x16"


class CliTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name: str, *lines: str) -> str:
        (self.folder / name).write_text("\n".join(lines) + "\n")
        return name

    def opsel(self, *words: str, status: int = 0, **options: Any) -> Any:
        options = {"env": ENVIRONMENT, "errors": "replace", **options}
        command = [*COMMAND, *words]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def json(self, *words: str, status: int = 0) -> Any:
        return json.loads(self.opsel(*words, "--json", status=status).stdout)

    def tune(self, *words: str, cache: str = "a.opsel", status: int = 0) -> Any:
        return self.json("tune", *words, "--cache", cache, status=status)

    def cached_problems(self, cache: str = "a.opsel") -> list[str]:
        return [record["problem"] for record in self.json("cache", "show", cache)]

    def assert_refused(self, cause: str, *words: str) -> None:
        done = self.opsel(*words, status=2)
        self.assertIn(cause, done.stderr)
        self.assertEqual(done.stdout, "")
