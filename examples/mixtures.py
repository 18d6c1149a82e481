"""Draw a kernel estimate and its simplifications: python examples/mixtures.py OUTPUT.png"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris, make_moons

from dualflat import Mixture, MixtureModel, plot


def main(output: Path) -> None:
    X, iris = make_moons(1500, noise=0.08, random_state=0)[0], load_iris().data
    kde = Mixture.from_kde(X, bandwidth=0.12)
    small, tree = kde.simplify(max_kl=0.05), kde.hierarchy()
    figure, axes = plt.subplots(2, 4, figsize=(18, 8), layout="constrained")

    plot.density(kde, X, axes[0, 0]).set_title(f"{len(kde)} kernels")
    plot.ellipses(small, plot.points(X, axes[0, 1], color="0.7"))
    axes[0, 1].set_title(f"{len(small)} Gaussians, within 0.05 nats")
    plot.dendrogram(tree, axes[0, 2]).set_title("The last merges")
    plot.errors(tree, ax=plot.errors(kde, ax=axes[0, 3])).legend()

    plot.density(small, X, axes[1, 0], columns=[1]).set_title("A marginal")
    counts = np.round(10 * iris[:, [2]])
    poissons = MixtureModel(3, "poisson", random_state=0).fit(counts).mixture_
    plot.density(poissons, counts, axes[1, 1]).set_title("Counts")
    shares = iris[:, 1:] / iris[:, 1:].sum(axis=1, keepdims=True)
    dirichlets = MixtureModel(2, "dirichlet", random_state=0).fit(shares).mixture_
    plot.density(dirichlets, shares, axes[1, 2]).set_title("Proportions")
    x = np.linspace(-1, 2, 200)
    plot.points(X, axes[1, 3], color="0.7").plot(x, small.conditional_mean([0], x))
    plot.points(small.modes(), axes[1, 3], color="red").set_title("Regression, and modes")

    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
