"""Runs the example programs in a scratch folder."""

import subprocess
from pathlib import Path

from harness import ENVIRONMENT, PROGRAM, CliTest


class ExampleTest(CliTest):
    def example(
        self, name: str, *words: object, status: int = 0, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [Path(PROGRAM).with_name(name), *map(str, words)],
            cwd=self.folder,
            env=ENVIRONMENT | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done
