"""The boundaries of two Bayesian classifiers: python examples/boundaries.py OUTPUT.png"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgba_array

from dualflat import BayesianQDA, LocalBDA

COLOURS = to_rgba_array(["C0", "C1", "C2"])[:, :3]
LIMIT = 3.2


def gaussians(n: int, rng: np.random.Generator) -> np.ndarray:
    """n points of each class, as (class, point, coordinate)."""
    means = np.array([[-1.2, 0.6], [1.2, 0.8], [0, -1.1]])
    roots = np.array([[[0.5, 0.4], [0, 0.7]], [[0.5, 0], [0, 0.5]], [[1, 0], [0, 0.4]]])
    return means[:, None] + rng.normal(size=(3, n, 2)) @ roots


def spirals(n: int, rng: np.random.Generator) -> np.ndarray:
    radii = rng.uniform(0.3, 2.8, (3, n))
    angles = 1.7 * radii + 2 * np.pi / 3 * np.arange(3)[:, None]
    return np.dstack([radii * np.cos(angles), radii * np.sin(angles)]) + rng.normal(
        0, 0.15, (3, n, 2)
    )


def draw(model, X: np.ndarray, y: np.ndarray, ax: plt.Axes) -> None:
    """The surer the classifier is, the deeper the colour."""
    axis = np.linspace(-LIMIT, LIMIT, 70)
    grid = np.dstack(np.meshgrid(axis, axis))
    shares = model.predict_proba(grid.reshape(-1, 2)).reshape(*grid.shape[:2], -1)
    ordered = np.sort(shares)
    depth = 0.4 * (ordered[..., -1:] - ordered[..., -2:-1])
    picture = 1 - depth * (1 - COLOURS[shares.argmax(axis=-1)])
    ax.imshow(picture, origin="lower", extent=[-LIMIT, LIMIT] * 2, interpolation="bilinear")
    for own in range(3):
        lead = shares[..., own] - np.delete(shares, own, axis=-1).max(axis=-1)
        ax.contour(axis, axis, lead, [0], colors="0.2", linewidths=0.8)
    ax.scatter(*X.T, c=COLOURS[y], s=22, edgecolors="white", linewidths=0.5, zorder=3)
    ax.set(xlim=(-LIMIT, LIMIT), ylim=(-LIMIT, LIMIT), xticks=[], yticks=[])


def main(output: Path) -> None:
    figure, axes = plt.subplots(2, 2, figsize=(10, 10.4), layout="constrained")
    for row, (make, n) in zip(axes, [(gaussians, 10), (spirals, 60)], strict=True):
        rng = np.random.default_rng(0)
        X, new = (make(size, rng).reshape(-1, 2) for size in (n, 300))
        y = np.repeat(np.arange(3), n)
        for ax, model in zip(row, [BayesianQDA(), LocalBDA()], strict=True):
            draw(model.fit(X, y), X, y, ax)
            error = 1 - model.score(new, np.repeat(np.arange(3), 300))
            ax.set_title(f"{type(model).__name__}: {error:.0%} of new points wrong")
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
