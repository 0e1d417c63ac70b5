"""Draws the headline families of a `./dev bench --json` file: every case, and their mean."""

import argparse
import json
import random
from pathlib import Path
from typing import Any

from matplotlib import pyplot

from .cases import FLOATS
from .families import FAMILIES

COLOURS = ("#0072b2", "#e69f00", "#009e73")  # Apart for the colour-blind too.
TICKS = (1, 2, 3, 5, 10, 20, 50)


def draw(document: dict[str, Any], output: Path) -> None:
    families = [each for each in document["families"] if FAMILIES[each["family"]].headline]
    rows = {each["family"]: row for row, each in enumerate(families)}
    cases = [each for each in document["cases"] if each["case"]["family"] in rows and each["ratio"]]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "opsel", "font.size": 10})
    figure, axes = pyplot.subplots(figsize=(8.5, 4), layout="constrained")

    jitter = random.Random(0)
    for dtype, colour in zip(FLOATS, COLOURS, strict=True):
        typed = [each for each in cases if each["case"]["dtype"] == dtype]
        heights = [rows[each["case"]["family"]] + jitter.uniform(-0.2, 0.2) for each in typed]
        ratios = [each["ratio"] for each in typed]
        axes.plot(ratios, heights, "o", markersize=3.5, alpha=0.75, color=colour, label=dtype)
    means = [each["mean"] for each in families]
    axes.plot(means, rows.values(), "k|", markersize=17, markeredgewidth=2.5, label="mean")
    axes.axvline(1, color="grey", linewidth=1)

    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.minorticks_off()
    axes.set_xlabel(f"Speed over the fastest peer's. Mean of the families: {document['mean']:.1f}x")
    axes.set_yticks(
        list(rows.values()),
        [f"{FAMILIES[each['family']].title}  {each['mean']:.1f}x" for each in families],
    )
    axes.invert_yaxis()
    axes.grid(axis="x", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right")
    figure.savefig(output, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SVG")
    arguments = parser.parse_args()
    draw(json.loads(arguments.results.read_text()), arguments.output)


if __name__ == "__main__":
    main()
