"""Draw the geometry of a few divergences: python examples/geometry.py OUTPUT.png"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from dualflat import centroid, families, geometry, plot


def legend_below(ax: plt.Axes, gap: float = 0.07) -> None:
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -gap), ncols=3, frameon=False)


def normals(axes: list[plt.Axes]) -> None:
    """Each point is a normal distribution."""
    sites = families.Normal().at(
        mean=[-2.5, -1.5, -0.5, 0.2, 1.5, -2, 0, 2.2], sd=[1.2, 0.7, 1.5, 0.8, 1.3, 2.2, 2.4, 2]
    )
    for ax, side in zip(axes, ["right", "left"], strict=False):
        plot.voronoi(geometry.Voronoi(sites, side=side), ax)
        ax.set_title(f"KL diagram of normals, {side}")
    p, q = families.Normal().at(mean=[-2, 2], sd=[0.6, 1])
    for kind, label in ("primal", "mixture"), (0.5, "Fisher-Rao"), ("dual", "exponential"):
        plot.geodesic(p, q, kind=kind, ax=axes[2], label=label)
    axes[2].set_title("Geodesics between normals")
    for side in "right", "left":
        plot.ball(geometry.smallest_ball(sites[:5], side=side), axes[3], label=side)
    plot.points(sites[:5], axes[3]).set_title("Smallest KL balls of normals")
    for ax in axes[2:]:
        legend_below(ax, 0.15)


def main(output: Path) -> None:
    rng = np.random.default_rng(3)
    plane, triangle = rng.uniform(0.05, 1, (12, 2)), rng.dirichlet([2, 2, 2], 12)
    figure, axes = plt.subplots(4, 4, figsize=(17, 17), layout="constrained")

    for ax, side in zip(axes[0], ["right", "left"], strict=False):
        diagram = geometry.Voronoi(plane, "itakura_saito", side=side)
        plot.triangulation(diagram, plot.voronoi(diagram, ax))
        ax.set_title(f"Itakura-Saito diagram, {side}")
    for ax, side in zip(axes[0, 2:], ["right", "left"], strict=True):
        diagram = geometry.Voronoi(triangle, "kl", side=side, simplex=True)
        plot.triangulation(diagram, plot.voronoi(diagram, ax))
        ax.set_title(f"KL diagram, {side}")

    for ax, (p, q) in zip(
        axes[1], [([0.1, 0.3], [0.9, 1]), ([0.85, 0.12, 0.03], [0.05, 0.4, 0.55])], strict=False
    ):
        for kind in ("primal", "dual", -1.0):
            plot.geodesic(p, q, "kl", kind, ax, label=f"α = {kind}" if kind == -1 else kind)
        for side in ("right", "left"):
            plot.bisector(geometry.Bisector(p, q, side=side), ax, ls=":", label=f"{side} bisector")
        ax.set_title("KL geodesics and bisectors")
        legend_below(ax)
    for ax, points in zip(axes[1, 2:], [plane[:5], triangle[5:]], strict=True):
        for side in ("right", "left"):
            ball = geometry.smallest_ball(points, "kl", side=side, simplex=points.shape[1] == 3)
            plot.ball(ball, ax, label=side)
        plot.points(points, ax).set_title("Smallest KL balls")
        legend_below(ax)

    plot.contours(plane[:3], "itakura_saito", "left", ax=axes[2, 0]).set_title(
        "Mean Itakura-Saito divergence"
    )
    plot.points(centroid(plane[:3], "itakura_saito", "left"), axes[2, 0], color="red")
    plot.contours(triangle[5:], "jeffreys", ax=axes[2, 1]).set_title("Mean Jeffreys divergence")
    plot.points(centroid(triangle[5:], "jeffreys", simplex=True), axes[2, 1], color="red")
    ball = geometry.Ball([0.5, 0.4], 0.05, "kl")
    for q in ([0.2, 0.7], [1.2, 0.05], [0.02, 0.1]):
        plot.projection(q, ball.project(q), "kl", ax=axes[2, 2], color="C1")
    plot.ball(ball, axes[2, 2]).set_title("Projections on a KL ball")
    axes[2, 3].remove()
    lifted = plot.lifting(ball, figure.add_subplot(4, 4, 12, projection="3d"))
    lifted.set(title="The ball, lifted", xticks=[0.2, 0.5, 0.8], yticks=[0.2, 0.4, 0.6])
    normals(axes[3])

    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
