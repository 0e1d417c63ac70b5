"""The set-up on a machine with no conda client, against a release in a local folder."""

import hashlib
import os
import platform
import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "cmake/Conda.cmake"
# Stands in for micromamba: makes the prefix, and notes what it was asked for.
CLIENT = b'#!/bin/sh\n/bin/mkdir "$4"\necho "$@" > "$4/arguments"\n'


class Setup(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        (self.folder / "specs.txt").write_text("# A comment.\nfmt=12\n")

    def publish(self, contents):
        name = "micromamba-linux-" + platform.machine().replace("x86_64", "64")
        (self.folder / name).write_bytes(contents)
        (self.folder / f"{name}.sha256").write_text(hashlib.sha256(CLIENT).hexdigest() + "\n")

    def install(self):
        command = [
            os.environ["OPSEL_CMAKE"],
            f"-DOPSEL_MICROMAMBA_RELEASE={self.folder.as_uri()}",
            "-DSPECS=specs.txt",
            "-DPREFIX=deps/libraries",
            "-P",
            SCRIPT,
        ]
        return subprocess.run(
            command, cwd=self.folder, env={"PATH": ""}, capture_output=True, text=True, check=False
        )

    def test_a_verified_download_installs_the_packages(self):
        self.publish(CLIENT)
        done = self.install()
        self.assertEqual(done.returncode, 0, done.stderr)
        arguments = (self.folder / "deps/libraries/arguments").read_text()
        self.assertTrue(arguments.endswith("conda-forge fmt=12\n"), arguments)

    def test_a_download_with_another_checksum_is_never_run(self):
        self.publish(CLIENT + b"# changed\n")
        self.assertIn("(checksum mismatch)", self.install().stderr)
        self.assertEqual(
            [path.name for path in (self.folder / "deps").iterdir()], ["libraries.lock"]
        )

    def test_no_download_says_what_to_install(self):
        done = self.install()
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("Install micromamba, mamba or conda: fetching micromamba failed", done.stderr)
