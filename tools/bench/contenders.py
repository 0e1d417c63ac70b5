"""The processes that race: opsel's CLI, and a worker for each peer and each other interface."""

import json
import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .cases import Case
from .picks import Tuning
from .settings import ROOT, ROUND_SECONDS, Settings
from .timing import Timing
from .toolchain import python_for

BAD_INPUT = 2  # The CLI's exit status for a problem that it does not know.

PEER_ENVIRONMENT = {
    # Threads stay awake and in place, as in a dedicated server.
    "OMP_WAIT_POLICY": "active",
    # Freed memory is kept, so that a call that must allocate its output takes no page faults.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    # NumPy alone would ask for huge pages, and operands should lie in the same memory for all.
    "NUMPY_MADVISE_HUGEPAGE": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


class Opsel:
    def __init__(self, program: Path, settings: Settings, folder: Path) -> None:
        self._program = program
        self.settings = settings
        self.folder = folder
        self._caches: dict[Case, Path] = {}
        self._refusals: dict[Case, Timing] = {}
        self.tunings: dict[Case, Tuning] = {}

    def cache_for(self, case: Case) -> str:
        return str(self._caches.get(case, ""))

    def tune(self, cases: Sequence[Case]) -> None:
        # By operator, so that one which opsel lacks does not hold up the others.
        groups = defaultdict(list)
        for case in cases:
            groups[case.text.split()[0], case.cold].append(case)
        for (_, cold), group in groups.items():
            workload = self.folder / "workload.txt"
            workload.write_text("".join(f"{case.text}\n" for case in group))
            # A new file each time, since a worker reads a cache only once.
            cache = self.folder / f"{len(self._caches)}.opsel"
            done = self._run(["tune", "-f", str(workload), "--cache", str(cache), "--json"], cold)
            if done.returncode == 0:
                self._caches |= dict.fromkeys(group, cache)
                results = json.loads(done.stdout)
                if len(results) == len(group):
                    self.tunings |= zip(group, map(Tuning.from_json, results), strict=True)
                else:  # Equal problems were merged.
                    for case in group:
                        self.tune([case])
            elif len(group) == 1:
                self._refusals[group[0]] = _failure(done)
            else:
                for case in group:
                    self.tune([case])

    def time_round(self, case: Case) -> Timing:
        if case in self._refusals:
            return self._refusals[case]
        cache = ["--cache", str(self._caches[case])] if case in self._caches else []
        words = ["bench", *case.text.split(), *cache, "--time", str(ROUND_SECONDS), "--json"]
        done = self._run(words, case.cold)
        if done.returncode != 0:
            return _failure(done)
        result = json.loads(done.stdout)[0]["results"][0]
        return Timing([result["seconds"]], result["choice"])

    def _run(self, words: list[str], cold: bool) -> subprocess.CompletedProcess[str]:
        inherited = {name: value for name, value in os.environ.items() if name != "OPSEL_CACHE"}
        options = ["--threads", str(self.settings.threads), *(["--cold"] if cold else [])]
        return subprocess.run(
            [str(self._program), *words, *options],
            env={**inherited, **self.settings.isa_caps},
            capture_output=True,
            text=True,
            check=False,
        )


def _failure(done: subprocess.CompletedProcess[str]) -> Timing:
    reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return Timing(failure="lacks" if done.returncode == BAD_INPUT else "failed", reason=reason)


class Remote:
    """A worker that starts when first needed, and is stopped whenever it is not being asked."""

    def __init__(self, name: str, settings: Settings, library: Path) -> None:
        self._name = name
        self._library = library
        self._settings = settings
        self._process: subprocess.Popen[str] | None = None

    def prepare(self, case: Case, answer: Path, cache: str) -> Timing:
        request = {"text": case.text, "cold": case.cold, "folder": str(answer), "cache": cache}
        return self._ask(request)

    def time_round(self) -> Timing:
        return self._ask(None)

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _start(self) -> subprocess.Popen[str]:
        threads = str(self._settings.threads)
        counts = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        worker = [f"{__package__}.worker", self._name, threads, str(self._library)]
        return subprocess.Popen(
            [python_for(self._name), "-m", *worker],
            cwd=ROOT,
            env={**os.environ, **PEER_ENVIRONMENT, **counts, **self._settings.isa_caps},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def _ask(self, request: object) -> Timing:
        self._process = process = self._process or self._start()
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=process.stdin, flush=True)
        reply = process.stdout.readline()
        if not reply:
            print(f"The {self._name} worker died.", file=sys.stderr)
            self.close()
            return Timing(failure="failed", reason="its process died")
        process.send_signal(signal.SIGSTOP)
        return Timing(**json.loads(reply))
