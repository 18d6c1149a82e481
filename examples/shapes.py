"""Shapes like a query: python examples/shapes.py OUTPUT.png [FOLDER or CONTOURS.npz]

A folder holds silhouettes, and an .npz file an array "contours". The default is the outlines of
letters in 16 fonts that Matplotlib ships, turned and mirrored at random. A match that is
another letter is drawn in red.
"""

import itertools
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath
from scipy.stats import ortho_group

from dualflat import vision

MATCHES = 8


def letters() -> tuple[list[np.ndarray], np.ndarray]:
    folder = Path(matplotlib.get_data_path(), "fonts/ttf")
    fonts = [path for path in sorted(folder.glob("DejaVu*.ttf")) if "Display" not in path.name]
    fonts += sorted(folder.glob("STIXGeneral*"))
    rng, shapes, kinds = np.random.default_rng(0), [], []
    for letter, font in itertools.product("ACEFGHJKSTXYZ", fonts):
        pieces = TextPath((0, 0), letter, 100, FontProperties(fname=font)).to_polygons()
        shapes.append(max(pieces, key=np.ptp) @ ortho_group.rvs(2, random_state=rng))
        kinds.append(letter)
    return shapes, np.array(kinds)


def draw_centre(shapes: list, ax: plt.Axes) -> None:
    x, y = np.meshgrid(*[np.linspace(-1.8, 1.8, 70)] * 2)
    density = vision.shape_centre(shapes).pdf(np.column_stack([x.ravel(), y.ravel()]))
    ax.imshow(density.reshape(x.shape), cmap="gray_r", extent=(-1.8, 1.8, 1.8, -1.8))


def main(output: Path, source: Path | None = None) -> None:
    if source is None:
        shapes, kinds = letters()
    else:
        shapes = sorted(source.iterdir()) if source.is_dir() else list(np.load(source)["contours"])
        kinds = np.zeros(len(shapes))
    index = vision.ShapeIndex(random_state=0).fit(shapes)
    queries = np.linspace(0, len(shapes), 7).astype(int)[1:-1]

    figure = plt.figure(figsize=(17, 5), layout="constrained")
    halves = figure.subfigures(1, 2, wspace=0.06, width_ratios=[9, 10])
    for half, ranking in zip(halves, ["divergence", "diffusion"], strict=True):
        found = index.set_params(ranking=ranking).search(k=1 + MATCHES, share=1).indices
        wrong = np.mean(kinds[found[:, 1:]] != kinds[:, None])
        note = f" ({wrong:.1%} wrong over all {len(shapes)} queries)" if source is None else ""
        half.suptitle(f"A query, and the next {MATCHES} by {ranking}{note}")
        axes = half.subplots(5, 1 + MATCHES + (ranking == "diffusion"))
        for row, nearest in zip(axes, found[queries], strict=True):
            for place, (ax, i) in enumerate(zip(row, nearest, strict=False)):
                colour = "0.45" if kinds[i] == kinds[nearest[0]] else "C3"
                ax.fill(*index.outlines_[i].T, color=colour if place else "C0")
            if ranking == "diffusion":
                draw_centre([shapes[i] for i in nearest], row[-1])
        for ax in axes.flat:
            ax.set(aspect="equal", xlim=(-1.8, 1.8), ylim=(1.8, -1.8))
            ax.set_axis_off()
    axes[0, -1].text(0, -1.9, "t-centre", ha="center")
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
