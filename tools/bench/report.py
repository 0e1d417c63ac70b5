"""Outcomes as text and as JSON."""

import dataclasses
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from .cases import Case
from .families import FAMILIES, HEADLINE_GOAL, MEAN_GAIN_GOAL, WORST_CASE_GOAL, WORST_GAIN_GOAL
from .floor import Ceilings
from .picks import CLEAR_LEAD, Tuning, standings
from .race import Outcome
from .timing import Timing

COLUMN = 13
LONGEST_WORD = 48  # Of a problem as printed: offsets and groups would fill the screen.
MOST_WORDS = 10
WORST_LISTED = 10
NOTABLE_GAIN = 1.2


@dataclass(frozen=True)
class Summary:
    family: str
    mean: float
    goal: float
    worst: float
    worst_case: str
    compared: int
    cases: int


def summarize(outcomes: Sequence[Outcome]) -> list[Summary]:
    summaries = []
    for name, family in FAMILIES.items():
        members = [each for each in outcomes if each.case.family == name]
        ratios = [(each.ratio, _label(each)) for each in members if each.ratio]
        if ratios:
            mean = geometric_mean(ratio for ratio, _ in ratios)
            summaries.append(
                Summary(name, mean, family.goal, *min(ratios), len(ratios), len(members))
            )
    return summaries


def headline_means(summaries: Sequence[Summary]) -> list[float]:
    return [each.mean for each in summaries if FAMILIES[each.family].headline]


def _label(outcome: Outcome) -> str:
    return f"{outcome.case.kind}, {outcome.case.dtype}"


def _row(*cells: str) -> str:
    return "".join(cell.rjust(COLUMN) for cell in cells)


def _cell(timing: Timing) -> str:
    return timing.failure or f"{timing.seconds * 1e6:.1f}"


def _abridged(text: str) -> str:
    words = [w if len(w) <= LONGEST_WORD else f"{w[:LONGEST_WORD]}..." for w in text.split()]
    if len(words) > MOST_WORDS:
        words[MOST_WORDS:] = [f"... ({len(words) - MOST_WORDS} more)"]
    return " ".join(words)


def ceilings_text(ceilings: Ceilings) -> str:
    peaks = (f"{name} {rate / 1e9:.0f}" for name, rate in ceilings.operations_per_second.items())
    reads = (
        f"{size >> 20} MiB {ceilings.bytes_per_second[size] / 1e9:.0f}"
        for size in (1 << 20, 16 << 20, 256 << 20)
    )
    return f"Peak GOP/s: {', '.join(peaks)}. Read GB/s: {', '.join(reads)}."


def family_heading(family: str) -> str:
    columns = _row("ratio", "opsel", "floor", *FAMILIES[family].peers)
    return f"\n{family} (times in microseconds)\n{columns}"


def outcome_text(outcome: Outcome) -> str:
    ours, ratio = outcome.opsel, outcome.ratio
    title = f"{_label(outcome)}: {_abridged(outcome.case.text)}"
    if ours.failure:
        verdict = "skipped" if ours.failure == "lacks" else "FAILED"
        return f"{title}\n{_row(verdict)}  {textwrap.shorten(ours.reason, 200)}"
    figures = _row(
        "-" if ratio is None else f"{'! ' if ratio < WORST_CASE_GOAL else ''}{ratio:.2f}x",
        _cell(ours),
        f"{(outcome.floor_seconds or 0) * 1e6:.1f}",
        *map(_cell, outcome.peers.values()),
    )
    best = outcome.best_peer
    rival = f" vs {best} ({outcome.peers[best].way})" if best else ""
    notes = [f"{name} {_cell(timing)}" for name, timing in outcome.interfaces.items()]
    if outcome.gain and outcome.gain >= NOTABLE_GAIN:
        notes.append(f"untuned {outcome.gain:.2f}x slower")
    return "; ".join([f"{title}\n{figures}  {ours.way}{rival}", *notes])


def summary_text(summaries: Sequence[Summary]) -> str:
    lines = ["", _row("family", "cases", "mean", "goal", "worst")]
    for each in summaries:
        met = each.mean >= each.goal and each.worst >= WORST_CASE_GOAL
        verdict = "missed" if not met else "met" if each.compared == each.cases else "incomplete"
        figures = (f"{figure:.2f}x" for figure in (each.mean, each.goal, each.worst))
        row = _row(each.family, f"{each.compared}/{each.cases}", *figures, verdict)
        lines.append(f"{row}  worst: {each.worst_case}")
    if means := headline_means(summaries):
        total = sum(family.headline for family in FAMILIES.values())
        lines.append(
            f"Geometric mean of {len(means)} of the {total} headline families: "
            f"{geometric_mean(means):.2f}x (goal {HEADLINE_GOAL}x, no case under "
            f"{WORST_CASE_GOAL}x)"
        )
    return "\n".join(lines)


def interfaces_text(outcomes: Sequence[Outcome]) -> str:
    """Each family's mean and worst ratio through each interface."""
    names = list(dict.fromkeys(name for each in outcomes for name in each.interfaces))
    lines = ["", _row("family", *(cell for name in names for cell in (name, "worst")))]
    for family in dict.fromkeys(each.case.family for each in outcomes):
        members = [each for each in outcomes if each.case.family == family and each.interfaces]
        cells = []
        for name in names:
            ratios = [ratio for each in members if (ratio := each.ratio_of(each.interfaces[name]))]
            cells += [f"{fold(ratios):.2f}x" if ratios else "-" for fold in (geometric_mean, min)]
        lines.append(_row(family, *cells))
    return "\n".join(lines)


def worst_text(outcomes: Sequence[Outcome]) -> str:
    compared = sorted((each for each in outcomes if each.ratio), key=lambda each: each.ratio or 0)
    lines = [
        f"{each.ratio:6.2f}x {each.best_peer:12} {_abridged(each.case.text)}"
        for each in compared[:WORST_LISTED]
    ]
    return "\n".join(["", "The worst cases:", *lines])


def heuristic_text(tunings: dict[Case, Tuning]) -> str:
    ranked = sorted(tunings.items(), key=lambda each: -each[1].gain)
    mean = geometric_mean(tuning.gain for tuning in tunings.values())
    heading = (
        f"Untuned over tuned time in {len(tunings)} cases: {mean:.3f} on average (goal "
        f"{MEAN_GAIN_GOAL}), at most {ranked[0][1].gain:.2f} (goal {WORST_GAIN_GOAL})."
    )
    lines = [
        f"{tuning.gain:6.2f}x {_abridged(case.text)}: {tuning.pick} over {tuning.heuristic}"
        for case, tuning in ranked[:WORST_LISTED]
        if tuning.gain >= NOTABLE_GAIN
    ]
    return "\n".join(["", heading, *lines])


def standings_text(tunings: dict[Case, Tuning]) -> str:
    heading = f"Wins by more than {CLEAR_LEAD - 1:.0%} over every candidate without it:"
    lines = [
        f"{_row(str(each.races), str(each.wins), f'{each.best_lead:.2f}x')}  {operator} {feature}"
        for (operator, feature), each in sorted(standings(tunings.items()).items())
    ]
    return "\n".join(["", heading, _row("races", "wins", "best lead"), *lines])


def as_json(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    summaries = summarize(outcomes)
    means = headline_means(summaries)
    return {
        "mean": geometric_mean(means) if means else None,
        "families": list(map(dataclasses.asdict, summaries)),
        "cases": [dataclasses.asdict(each) | {"ratio": each.ratio} for each in outcomes],
    }
