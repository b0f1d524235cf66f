"""Draws the CPU figures of a run of compare.py, as multiples of nginx's.

    python bench/chart.py RESULTS.json docs/images/cpu.svg

RESULTS.json is what `compare.py --json` wrote, with one gateway named nginx. Needs matplotlib.
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

BASELINE, SUFFIX = "nginx", " cpu us"
COLOURS = ["#2563eb", "#94a3b8", "#d97706", "#059669"]


def draw(results: dict[str, dict[str, float]], image: Path) -> None:
    rows = {name.removesuffix(SUFFIX): figures for name, figures in results.items() if name.endswith(SUFFIX)}
    gateways = [name for name in next(iter(rows.values())) if name != BASELINE]
    height = 0.8 / len(gateways)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(8, 0.5 * len(rows) + 1), layout="constrained")
    for place, gateway in enumerate(gateways):
        ratios = [figures[gateway] / figures[BASELINE] for figures in rows.values()]
        places = [row - 0.4 + (place + 0.5) * height for row in range(len(rows))]
        bars = axes.barh(places, ratios, height, label=gateway, color=COLOURS[place % len(COLOURS)])
        axes.bar_label(bars, fmt="%.1f×", padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.set_xlabel("CPU a request, as a multiple of nginx's (less is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(image, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    draw(json.loads(args.results.read_text()), args.image)
