"""Every sample in the manual is built or run, and every link leads somewhere.

A shell sample is left out if it has a placeholder, or if its label is "sh no-run" because it needs
a network or a GPU. Python samples are run by test/python/.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import manual
from harness import ENVIRONMENT, PROGRAM, ROOT, CliTest, matmul

QUOTED = {"c", "cpp", "cmake"}
SHELL = {"", "sh", "console"}
PLACEHOLDER = re.compile(r"\b(PROBLEM|FILE|PREFIX)\b")
# What the samples call. Tuning gets a budget, and of ./dev's slow tasks only the name is checked.
STAND_INS = {
    "opsel": f'[ "$1" != tune ] || set -- "$@" --budget 20ms\nexec "{PROGRAM}" "$@"',
    "dev": f'if [ "$1" = run ]; then shift; exec opsel "$@"; fi\n"{ROOT}/dev" help | grep "dev $1 "',
    "engine": f'exec "{Path(PROGRAM).with_name("linear_layer")}"',
}


def unindented(text: str) -> str:
    return re.sub(r"(?m)^ +", "", text)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Manual(CliTest):
    def test_no_kind_of_sample_escapes(self) -> None:
        labels = {sample.label for sample in manual.samples()}
        self.assertEqual(labels, QUOTED | SHELL | {"python", "sh no-run"})

    def test_code_is_quoted_from_files_that_are_built(self) -> None:
        folders = [ROOT / "examples", ROOT / "test/packaging"]
        patterns = ["*.c", "*.cpp", "CMakeLists.txt"]
        files = [file for folder in folders for glob in patterns for file in folder.rglob(glob)]
        built = unindented("".join(file.read_text() for file in files))
        for sample in manual.samples():
            if sample.label in QUOTED:
                self.assertTrue(unindented(sample.text) in built, sample)

    def test_problems_parse_and_commands_run(self) -> None:
        for name, script in STAND_INS.items():
            (self.folder / self.write(name, "#!/bin/sh", script)).chmod(0o755)
        for name in ("examples", "algo_cache"):
            shutil.copytree(ROOT / name, self.folder / name)
        self.tune("-f", self.write("model.txt", matmul("[2..8]")), cache="model.opsel")
        operators = self.json("info")["operators"]
        for sample in manual.samples():
            if sample.label not in SHELL or PLACEHOLDER.search(sample.text):
                continue
            with self.subTest(sample):
                if sample.text.split()[0] in operators:
                    self.opsel("algos", "-f", "-", input=sample.text)
                elif sample.label == "console":
                    self.run_shell("\n".join(re.findall(r"(?m)^\$ (.*)", sample.text)))
                else:
                    self.run_shell(sample.text)

    def run_shell(self, script: str) -> None:
        path = f"{self.folder}:{Path(os.environ['OPSEL_FLATC']).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-euc", script],
            cwd=self.folder,
            env=ENVIRONMENT | {"PATH": path, "JOB": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_links_lead_to_files_and_headings(self) -> None:
        for page in manual.PAGES:
            for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), f"{page} links to {file}")
                if anchor:
                    self.assertIn(anchor, anchors(target), page)
