"""Draw a kernel estimate and its simplifications: python examples/mixtures.py OUTPUT.png"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from dualflat import Mixture, MixtureModel, plot


def main(output: Path) -> None:
    X, rng = make_moons(800, noise=0.08, random_state=0)[0], np.random.default_rng(0)
    kde = Mixture.from_kde(X, bandwidth=0.09)
    small, tree = kde.simplify(max_kl=0.05), kde.hierarchy()
    figure, axes = plt.subplots(2, 4, figsize=(18, 8), layout="constrained")

    plot.density(kde, X, axes[0, 0]).set_title(f"{len(kde):,} kernels")
    plot.ellipses(small, plot.points(X, axes[0, 1], color="0.7"))
    axes[0, 1].set_title(f"{len(small)} Gaussians, within 0.05 nats")
    plot.dendrogram(tree, axes[0, 2]).set(title="The last merges", ylabel="total cost, nats")
    for source in kde, tree:
        plot.errors(source, [1, 3, 6, 12, 24], axes[0, 3]).set_title("The price of simplifying")
    axes[0, 3].legend(loc="lower left")

    plot.density(small, X, axes[1, 0], columns=[1]).set_title(f"A marginal of the {len(small)}")
    counts = rng.poisson(rng.choice([3, 12, 26], (3000, 1), p=[0.3, 0.4, 0.3]))
    poissons = MixtureModel(3, "poisson", random_state=0).fit(counts).mixture_
    plot.density(poissons, counts, axes[1, 1]).set_title("Three Poissons fitted to counts")
    shares = np.vstack([rng.dirichlet(a, 250) for a in ([24, 7, 5], [6, 16, 6], [9, 7, 30])])
    dirichlets = MixtureModel(3, "dirichlet", random_state=0).fit(shares).mixture_
    plot.density(dirichlets, shares, axes[1, 2]).set_title("Three Dirichlets fitted to proportions")

    x = rng.uniform(0, 8, 1000)
    wave = np.column_stack([x, rng.normal(np.sin(x), 0.1 + x / 25)])
    gaussians, x = MixtureModel(6, "gaussian", random_state=0).fit(wave).mixture_, np.sort(x)
    mean, variance = map(np.ravel, gaussians.conditional_mean([0], x, return_cov=True))
    plot.points(wave, axes[1, 3], color="0.6", zorder=1).plot(x, mean)
    axes[1, 3].fill_between(x, mean - 2 * variance**0.5, mean + 2 * variance**0.5, alpha=0.15)
    axes[1, 3].set_title("Regression by six Gaussians, ± 2 deviations")

    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
