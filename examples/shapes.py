"""Shapes like a query: python examples/shapes.py OUTPUT.png [FOLDER or CONTOURS.npz]

A folder holds silhouettes, and an .npz file an array "contours". The default is the outlines of
letters in the DejaVu fonts that Matplotlib ships, turned and mirrored at random.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath
from scipy.stats import ortho_group

from dualflat import plot, vision


def letters() -> list[np.ndarray]:
    rng, shapes = np.random.default_rng(0), []
    for letter in "ACEFGHJKSTXYZ":
        for family in "DejaVu Sans", "DejaVu Serif":
            for weight, style in ("normal", "normal"), ("bold", "normal"), ("normal", "italic"):
                font = FontProperties(family=family, weight=weight, style=style)
                outline = max(TextPath((0, 0), letter, 100, font).to_polygons(), key=np.ptp)
                shapes.append(outline @ ortho_group.rvs(2, random_state=rng))
    return shapes


def main(output: Path, source: Path | None = None) -> None:
    if source is None:
        shapes = letters()
    else:
        shapes = sorted(source.iterdir()) if source.is_dir() else list(np.load(source)["contours"])
    index = vision.ShapeIndex().fit(shapes)
    queries = np.linspace(0, len(shapes), 7).astype(int)[1:-1]
    found = index.search([shapes[i] for i in queries], k=6)

    figure, axes = plt.subplots(5, 7, figsize=(10, 7.6), layout="constrained")
    for row, nearest, values in zip(axes, found.indices, found.divergences, strict=True):
        for place, (ax, i, value) in enumerate(zip(row, nearest, values, strict=False)):
            ax.fill(*index.outlines_[i].T, color="0.45" if place else "C0")
            ax.set_title(f"{value:.3f}" if place else "query", size=9)
        plot.density(vision.shape_centre([shapes[i] for i in nearest]), ax=row[-1], linewidths=0.6)
        row[-1].set_title("t-centre", size=9)
    for ax in axes.flat:
        ax.set(aspect="equal", xlim=(-1.8, 1.8), ylim=(1.8, -1.8))
        ax.set_axis_off()
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
