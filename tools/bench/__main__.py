"""The benchmark's command line."""

import argparse
import contextlib
import dataclasses
import json
import os
import secrets
import signal
import sys
import tempfile
from pathlib import Path

from . import report
from .arrays import NUMPY_TYPES
from .cases import Case, draw_cases
from .contenders import Opsel, Remote
from .families import FAMILIES
from .floor import Ceilings
from .interfaces import INTERFACES
from .operators import KINDS
from .race import Outcome, Race
from .settings import AVX2_CAVEAT, ROOT, Settings


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=sys.modules[__package__].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument

    def add_list(option: str, choices: list[str]) -> None:
        def names(text: str) -> list[str]:
            if unknown := set(text.split(",")) - set(choices):
                raise argparse.ArgumentTypeError(f"{min(unknown)} is not in {', '.join(choices)}")
            return text.split(",")

        add(
            option, type=names, nargs="+", metavar="NAME", help=f"only some of {', '.join(choices)}"
        )

    add_list("--family", list(FAMILIES))
    add_list("--dtype", list(NUMPY_TYPES))
    add("--match", default="", metavar="TEXT", help="only cases with TEXT in their kind or problem")
    add("--cases", type=positive, metavar="N", help="draw N cases a family, before any filter")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--seed", help="repeat an earlier run's cases (default: a fresh seed)")
    source.add_argument("--fixed", action="store_true", help="use the list to tune on")
    add("--reuse-peers", action="store_true", help="with --fixed: take stored peer times")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), metavar="N")
    add("--isa", choices=["native", "avx2"], default="native", help="cap the instruction set")
    picks = parser.add_mutually_exclusive_group()
    picks.add_argument("--untuned", action="store_true", help="time the heuristic's pick")
    picks.add_argument("--picks", action="store_true", help="only tune, and show what wins")
    add("--interfaces", action="store_true", help="also time the one-shot call and Python")
    add("--list", action="store_true", help="print the problems as a workload, and time nothing")
    add("--json", type=Path, metavar="FILE", help="also write every figure to FILE")
    add("--opsel", type=Path, default=ROOT / "build/release/bin/opsel", metavar="CLI")

    arguments = parser.parse_args()
    if arguments.reuse_peers and not arguments.fixed:
        parser.error("--reuse-peers needs --fixed")
    if arguments.reuse_peers and arguments.interfaces:
        parser.error("--interfaces needs fresh answers, so not --reuse-peers")
    if not arguments.list and not arguments.opsel.is_file():
        parser.error(f"{arguments.opsel} does not exist")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder")
    arguments.seed = "fixed" if arguments.fixed else arguments.seed or secrets.token_hex(3)
    return arguments


def select_cases(arguments: argparse.Namespace) -> dict[str, list[Case]]:
    dtypes = [name for names in arguments.dtype or [NUMPY_TYPES] for name in names]
    selected = {}
    for family in (name for names in arguments.family or [FAMILIES] for name in names):
        kinds = [kind for kind in KINDS if kind.family == family]
        if cases := [
            case
            for case in draw_cases(kinds, arguments.seed, arguments.cases)
            if case.dtype in dtypes and arguments.match in f"{case.kind}, {case.dtype}: {case.text}"
        ]:
            selected[family] = cases
    return selected


def run_families(
    families: dict[str, list[Case]],
    arguments: argparse.Namespace,
    opsel: Opsel,
    ceilings: Ceilings,
) -> list[Outcome]:
    outcomes = []
    names = {name for family in families for name in FAMILIES[family].peers}
    library = arguments.opsel.resolve().parents[1]
    with contextlib.ExitStack() as stack:
        remotes = {
            name: stack.enter_context(contextlib.closing(Remote(name, opsel.settings, library)))
            for name in (*names, *(INTERFACES if arguments.interfaces else ()))
        }
        stored = (arguments.fixed, arguments.reuse_peers)
        race = Race(opsel.settings, ceilings, opsel, remotes, opsel.folder, *stored)
        for family, cases in families.items():
            print(report.family_heading(family), flush=True)
            if not arguments.untuned:
                opsel.tune(cases)
            for case in cases:
                outcomes.append(race.run(case))
                print(report.outcome_text(outcomes[-1]), flush=True)
    return outcomes


def compare(families: dict[str, list[Case]], arguments: argparse.Namespace, opsel: Opsel) -> int:
    settings = opsel.settings
    ceilings = Ceilings.measure(settings)
    picks = "untuned" if arguments.untuned else "tuned"
    print(f"Seed {arguments.seed}, threads {settings.threads}, {settings.isa} ISA, {picks}.")
    print(report.ceilings_text(ceilings))
    if settings.isa == "avx2":
        print(AVX2_CAVEAT)

    outcomes = run_families(families, arguments, opsel, ceilings)
    print(report.worst_text(outcomes))
    if opsel.tunings:
        print(report.heuristic_text(opsel.tunings))
    if arguments.interfaces:
        print(report.interfaces_text(outcomes))
    print(report.summary_text(report.summarize(outcomes)))
    if arguments.reuse_peers:
        print("Peer times may be from an earlier run: do not report these ratios.")
    if arguments.json:
        options = ("seed", "threads", "isa", "untuned", "reuse_peers")
        document = {name: getattr(arguments, name) for name in options}
        document |= {"ceilings": dataclasses.asdict(ceilings)} | report.as_json(outcomes)
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    ours = [timing for each in outcomes for timing in (each.opsel, *each.interfaces.values())]
    theirs = [timing for each in outcomes for timing in each.peers.values()]
    is_wrong = any(timing.failure == "wrong" for timing in ours)
    return int(is_wrong or any(timing.failure == "failed" for timing in ours + theirs))


def main() -> int:
    arguments = parse_arguments()
    families = select_cases(arguments)
    if not families:
        print("No case matches.", file=sys.stderr)
        return 2
    if arguments.list:
        print(f"# seed {arguments.seed}")
        print(*(case.text for cases in families.values() for case in cases), sep="\n")
        return 0

    # A stopped worker cannot notice that we are gone, so unwind and end it.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    settings = Settings(arguments.threads, arguments.isa)
    with tempfile.TemporaryDirectory(prefix="opsel-bench-") as folder:
        opsel = Opsel(arguments.opsel.resolve(), settings, Path(folder))
        if not arguments.picks:
            return compare(families, arguments, opsel)
        opsel.tune([case for cases in families.values() for case in cases])
    if opsel.tunings:
        print(f"Seed {arguments.seed}.", report.standings_text(opsel.tunings))
        print(report.heuristic_text(opsel.tunings))
    return int(len(opsel.tunings) < len({case for each in families.values() for case in each}))


if __name__ == "__main__":
    sys.exit(main())
