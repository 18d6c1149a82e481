"""Bayesian estimates from a few observations: python examples/estimates.py OUTPUT.png"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from dualflat import bayes, families

STYLES = {
    "truth": {"color": "0.8", "linewidth": 5},
    "maximum likelihood": {"color": "black", "linestyle": ":", "zorder": 3},
    "parameter: the posterior mean": {"color": "C1"},
    "restricted: the best member": {"color": "C2"},
    "unrestricted: the mean density": {"color": "C0", "linewidth": 2.5},
}


def draw(ax: plt.Axes, grid: np.ndarray, densities: list, x: np.ndarray) -> None:
    for density, (label, style) in zip(densities, STYLES.items(), strict=True):
        ax.plot(grid, density.pdf(grid), label=label, **style)
    ax.plot(x, 0.02 + 0 * x, "k|", markersize=12, transform=ax.get_xaxis_transform())
    ax.set(xlabel="x", ylabel="density")


def uniforms(x: np.ndarray) -> list:
    found = bayes.uniform_estimates(x)
    ends = 1, x.max(), found.parameter, found.restricted
    return [*(stats.uniform(0, end) for end in ends), found.unrestricted]


def mean_errors(n: int) -> np.ndarray:
    """Each estimate's mean ∫(estimate − truth)², which depends only on the largest observation."""
    tops = ((np.arange(40) + 0.5) / 40) ** (1 / n)  # its quantiles
    grid, errors = np.geomspace(1e-4, 30, 4000), []
    for top in tops:
        found = bayes.uniform_estimates(np.full(n, top))
        members = np.abs(1 / np.array([top, found.parameter, found.restricted]) - 1)
        errors.append([*members, np.trapezoid((found.unrestricted(grid) - (grid < 1)) ** 2, grid)])
    return np.mean(errors, axis=0)


def main(output: Path) -> None:
    figure, axes = plt.subplots(1, 4, figsize=(17, 4.4), layout="constrained")
    x = np.array([0.2, 0.3, 0.7, 0.8])
    draw(axes[0], np.linspace(0, 1.5, 600), uniforms(x), x)
    axes[0].set_title("A uniform, from four observations")

    sizes = [2, 3, 5, 10, 20, 40]
    errors = np.transpose([mean_errors(n) for n in sizes])
    for own, style in zip(errors, list(STYLES.values())[1:], strict=True):
        axes[1].loglog(sizes, own, marker="o", markersize=4, **style)
    axes[1].set(title="Their mean squared errors", xlabel="observations")
    axes[1].set_xticks(sizes, map(str, sizes))
    axes[1].set_xticks([], minor=True)

    gamma = families.Gamma()
    truth = gamma.at(shape=4, rate=1)
    x = truth.sample(6, random_state=0)
    found = bayes.estimates(gamma, x)
    members = truth, gamma.fit(x), gamma.at(**found.parameter), gamma.at(**found.restricted)
    for ax in axes[2:]:
        draw(ax, np.linspace(0.02, 16, 200), [*members, found.unrestricted], x)
    axes[2].set_title("A gamma, from six observations")
    axes[3].set(title="Its tails", yscale="log", ylim=(1e-5, 1))

    handles, labels = axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
