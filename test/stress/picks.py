"""Measures how far tuning can be trusted: twice on a quiet machine, once beside a busy process.

Where the picks for a problem differ, they are timed against each other in interleaved rounds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TOLERANCE = 1.03
TUNINGS = ("first", "second", "busy")


def opsel(program: str, *words: object) -> Any:
    command = [program, *map(str, words), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def tune(program: str, workloads: list[str], cache: Path) -> Any:
    return opsel(program, "tune", *(f"--file={path}" for path in workloads), "--cache", cache)


def tune_beside_busy_process(program: str, workloads: list[str], cache: Path) -> Any:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return tune(program, workloads, cache)
        finally:
            busy.kill()


def relative_times(program: str, folder: Path, results: tuple[Any, ...]) -> list[float]:
    """The time of each tuning's pick over that of the heuristic's."""
    first = results[0]
    choices = [first["heuristic"], *(result["pick"] for result in results)]
    if len(set(choices)) == 1:
        return [1.0] * len(results)
    problem = f"{first['problem']} count={first['count']}"
    seconds: dict[str, float] = {}
    for name in TUNINGS:  # A pick with unusual children is listed only by its own cache.
        if seconds.keys() >= set(choices):
            break
        timed = opsel(program, "bench", problem, "--all", "--time=0.04", "--cache", folder / name)
        times = {result["choice"]: result["seconds"] for result in timed[0]["results"]}
        seconds = {choice: time / times[choices[0]] for choice, time in times.items()} | seconds
    return [seconds[choice] for choice in choices[1:]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the opsel command line")
    parser.add_argument("workloads", nargs="+")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        first, second = (tune(options.program, options.workloads, folder / n) for n in TUNINGS[:2])
        busy = tune_beside_busy_process(options.program, options.workloads, folder / TUNINGS[2])
        print("time over the heuristic's:", *TUNINGS)
        rows = []
        for results in zip(first, second, busy, strict=True):
            rows.append(relative_times(options.program, folder, results))
            print(*(f"{time:6.3f}" for time in rows[-1]), results[0]["problem"], flush=True)

    agreeing = sum(max(row[:2]) <= TOLERANCE * min(row[:2]) for row in rows)
    worst_quiet = max(max(row[:2]) for row in rows)
    worst_busy = max(row[2] for row in rows)
    durations = [result["tuning_seconds"] for result in first]
    typical = statistics.median(durations)
    print(f"two tunings agree within 3% on {agreeing} of {len(rows)} problems")
    print(f"worst time over the heuristic's: {worst_quiet:.3f} quiet, {worst_busy:.3f} busy")
    print(f"seconds to tune a problem: median {typical:.2f}, most {max(durations):.2f}")
    is_good = agreeing >= 0.95 * len(rows) and max(worst_quiet, worst_busy) <= TOLERANCE
    return 0 if is_good and typical < 0.3 else 1


if __name__ == "__main__":
    sys.exit(main())
